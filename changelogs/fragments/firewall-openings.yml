---
bugfixes:
  - With ``vpcnet_open_firewall``, our rules before an nftables verdict map that
    drops containers' traffic are no longer replaced at every pass. They accept only
    what the blocking entries would drop, so the map's other entries still apply to
    containers.
  - With ``vpcnet_open_firewall``, a second pass no longer moves our rules ahead of
    your narrower ones, such as a drop of one port, in a forward chain whose policy
    accepts and that has an early ``RETURN`` or ``goto``.
  - An nftables verdict map's entry ``*`` is taken to cover just what the other entries
    do not, also in a map of addresses.
