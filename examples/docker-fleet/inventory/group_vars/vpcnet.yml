---
ansible_user: admin

vpcnet_fleet: shop
# A node whose Docker cannot have the network fails the play.
vpcnet_runtimes: [docker]
vpcnet_container_tuning:
  sysctl:
    net.ipv4.tcp_keepalive_time: 300
