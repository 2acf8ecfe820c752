---
# Containers have IPv4 and IPv6. The rest is in ../base.yml.
scenario:
  name: dual-stack
