---
- name: Delete the CNI plugins, the vpcnet command and the code
  vpcnet.cni._remove:
    step: code
    cni_bin_dir: "{{ vpcnet_cni_bin_dir }}"
    cni_conf_dir: "{{ vpcnet_cni_conf_dir | default(omit) }}"
    force: "{{ vpcnet_force | default(omit) }}"
