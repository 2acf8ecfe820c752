---
minor_changes:
  - >-
    The playbook ``remove`` refuses a node where another network uses ``vpcnet`` or ``vpcnet-tuning``, and names its
    file. ``vpcnet_force`` overrides that.
  - Somebody else's file in the place of one of ours is kept as ``NAME.vpcnet-saved``, and comes back on removal.
  - The service ``vpcnet-tune`` keeps running while a host setting belongs to a link or does not exist yet.
bugfixes:
  - The playbook ``site`` mends damaged byte code, libraries, launchers and units.
  - A host sysctl or link that is missing at boot no longer blocks the other settings, and is set when it appears.
  - >-
    With the store lost, ``remove`` finds the pool's ENIs by their tags and deletes them, and lists the addresses on the
    primary ENI that it cannot account for.
  - The playbook ``remove`` deletes conflists and metrics files from places that the inventory no longer names.
  - >-
    The playbook ``remove`` leaves other people's files in ``/etc/vpcnet``, and any allowlist, tuned setting or
    ``nftables`` package that somebody else has changed or now needs. It warns of each.
