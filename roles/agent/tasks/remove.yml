---
- name: Stop the agent and delete its units
  vpcnet.cni._remove:
    step: agent
    force: "{{ vpcnet_force | default(omit) }}"
    wait_timeout: "{{ vpcnet_wait_timeout | default(omit) }}"

- name: Delete the agent's routes, rules, firewall table, store and settings
  vpcnet.cni._remove:
    step: store
    force: "{{ vpcnet_force | default(omit) }}"
    wait_timeout: "{{ vpcnet_wait_timeout | default(omit) }}"
