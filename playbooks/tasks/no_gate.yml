---
# No probe was asked for, or the run installs nothing, so there is nothing to do.
[]
