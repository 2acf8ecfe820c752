---
# The node has the nft command, so there is nothing to do.
[]
