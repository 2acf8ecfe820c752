---
ansible_user: admin

vpcnet_host_tuning:
  sysctl:
    net.core.somaxconn: 16384
    net.ipv4.ip_local_port_range: 20000 61000
  interfaces:
    eth0:  # On Nitro instances it is usually called ens5.
      txqlen: 10000
