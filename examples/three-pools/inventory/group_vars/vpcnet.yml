---
ansible_user: admin

vpcnet_fleet: shop
vpcnet_runtimes: [docker]

# Each pool needs an ENI beside the primary one, so these nodes have at least four, as an m5.xlarge does.
vpcnet_pools:
  front:
    security_groups: ["{{ front_group }}"]
    # Its ENI is there before the first container, which therefore does not wait.
    policy: auto
    minimum_ip_target: 4
  back:
    security_groups: ["{{ back_group }}"]
  payments:
    security_groups: ["{{ payments_group }}"]
    # Each node takes the subnet with this tag in its own zone.
    subnets:
      - {role: payments}
    tags:
      cost-centre: payments
