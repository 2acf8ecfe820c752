---
bugfixes:
  - >-
    A restart of systemd-networkd 256 or newer no longer takes the node's IPv6 default route away until the next router
    advertisement. The settings that the role ``host`` gave networkd caused that.
