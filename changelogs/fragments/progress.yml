---
minor_changes:
  - >-
    The pool's ENIs take the connection-tracking timeouts and the ENA Express setting of the primary ENI. The new options
    ``tcp_established_timeout``, ``udp_stream_timeout``, ``udp_timeout``, ``ena_express`` and ``ena_express_udp``
    override them.
  - >-
    Refused starts, missing links and calls that hang are problems in ``vpcnet status``. The metric
    ``vpcnet_problems_by_cause`` and the audit's rules ``starts_refused`` and ``pool_hindered`` report them too.
  - >-
    When ``subnets`` changes, idle ENIs move to the new subnets. The audit's rule ``eni_misplaced`` lists those that
    containers pin.
  - The agent notices within a minute that an address was taken from the node, or that the VPC gained a CIDR.
  - Containers have a link route to their gateway, so that VPN clients can add routes through it.
bugfixes:
  - Kernel repair no longer waits for an EC2 call, or for the lock of a play that is making one.
  - The options ``wait_timeout`` and ``--timeout`` also cover the wait for the pool's lock.
  - One ENI without a link, or one ENI, subnet or action that EC2 refuses, no longer blocks the others.
  - >-
    After a change of mode, the rules of a returned prefix no longer cut off containers that get its addresses on another
    ENI. A prefix that EC2 took no longer makes its other addresses unreachable from the node.
  - Refills resume, and cooldowns keep their length, when the node's clock is set.
  - A shortage that EC2 reports as ``InvalidParameterValue`` leads to the next subnet, and then to single addresses.
  - A drained node refuses starts in prefix mode too, and does not pass ``verify``.
  - The pool no longer takes a route table, a mark or a route that somebody else uses.
  - The pool no longer collects addresses from a range in ``exclude_addresses``.
  - A ``rescue.json`` of a newer release is refused and left as it is.
  - ip_lease - an address that EC2 no longer assigns to the node is assigned again, or the task fails.
