---
- name: Refuse a node whose addresses or plugins are in use
  vpcnet.cni._remove:
    step: check
    force: "{{ vpcnet_force | default(omit) }}"
    wait_timeout: "{{ vpcnet_wait_timeout | default(omit) }}"
    cni_conf_dir: "{{ vpcnet_cni_conf_dir | default(omit) }}"
