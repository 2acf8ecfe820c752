---
bugfixes:
  - A node with ``vpcnet_exclude_addresses`` no longer asks for addresses that an explicit
    CIDR reservation covers. For that, attach the new ``node.json`` or ``refill.json``,
    which allow ``ec2:GetSubnetCidrReservations``. Under the old ones it works as before.
  - The capacity warning of ``site`` no longer counts explicitly reserved addresses as
    room. That takes one more call for each subnet that the nodes may draw on.
