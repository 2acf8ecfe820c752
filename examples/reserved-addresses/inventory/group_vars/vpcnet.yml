---
ansible_user: admin

vpcnet_runtimes: [podman]

vpcnet_reserved_addresses:
  # The database's clients find it at this address on either node.
  - {owner: db, address: 10.0.15.200}
  # Partners see the proxy's calls come from the Elastic IP.
  - {owner: proxy, address: 10.0.15.201, elastic_ip: "{{ proxy_elastic_ip }}"}
  # Register these two once, in a target group of the type ip.
  - {owner: web-1, address: 10.0.15.202}
  - {owner: web-2, address: 10.0.15.203}
