---
- name: Delete the CNI plugins, the vpcnet command and the code
  vpcnet.cni._remove:
    step: code
    cni_bin_dir: "{{ vpcnet_cni_bin_dir }}"
