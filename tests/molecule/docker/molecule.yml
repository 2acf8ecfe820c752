---
# It needs --os debian13. The rest is in ../base.yml.
scenario:
  name: docker
