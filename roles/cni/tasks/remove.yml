---
- name: Take the conflist away, wherever it was put, and put back what it replaced
  vpcnet.cni._remove:
    step: conflist
    cni_conf_dir: "{{ vpcnet_cni_conf_dir }}"
