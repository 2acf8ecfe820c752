---
- name: Refuse a node whose addresses are in use
  vpcnet.cni._remove:
    step: check
    force: "{{ vpcnet_force | default(omit) }}"
    wait_timeout: "{{ vpcnet_wait_timeout | default(omit) }}"
