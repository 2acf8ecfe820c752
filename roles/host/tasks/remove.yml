---
- name: Put the network managers back, and remove nftables if this role installed it
  vpcnet.cni._remove:
    step: host
