---
# This is podman with netavark, and needs --os debian13. The rest is in ../base.yml.
scenario:
  name: podman
