---
requires_ansible: ">=2.16.0"
action_groups:
  aws:
    - address_reservation
    - eni
    - eni_sweep
    - ip_lease
    - node_audit
    - subnet_capacity_info
    - warm_pool
