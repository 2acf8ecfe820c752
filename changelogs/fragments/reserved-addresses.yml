---
major_changes:
  - >-
    ``vpcnet_reserved_addresses`` lets an IPv4 address follow a container from node to node, with its Elastic IP. The
    module ``address_reservation`` keeps EC2 from giving it to others, and the policy ``elastic-ip.json`` lets nodes
    associate Elastic IPs.
minor_changes:
  - >-
    A container whose address has an Elastic IP now calls the internet from that, where it called from the node's
    address. Update any firewall that admits such a container by the node's address.
bugfixes:
  - A container could not start again with a chosen address that had been given an Elastic IP.
  - A start that chose an address in any but the pool's first subnet got no new ENI there, and was refused.
