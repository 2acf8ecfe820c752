---
major_changes:
  - >-
    Containers can have IPv6, beside IPv4 or in its place, with ``vpcnet_ip_families``. The node's IAM policy then needs
    ``AssignIpv6Addresses`` and ``UnassignIpv6Addresses``. Its store has format version 2 for as long as it has IPv6.
minor_changes:
  - The module ``eni`` manages IPv6 addresses and prefixes.
  - Leases have ``addresses`` in status, ``ip_lease`` and the audit's report.
  - The metrics ``vpcnet_leased_addresses`` and ``vpcnet_ipv6_prefixes``, and the audit's rule ``ip_family_drift``.
bugfixes:
  - >-
    The pool's ENIs no longer take router advertisements. In a subnet with IPv6 they gave the node a second default
    route, on which its own traffic was dropped.
