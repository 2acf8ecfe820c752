---
- name: Install the code and its libraries
  vpcnet.cni._runtime:
    step: code
    wheel_dir: "{{ vpcnet_wheel_dir | default(omit) }}"
    wheel_index_url: "{{ vpcnet_wheel_index_url | default(omit) }}"
  register: __vpcnet_code

- name: Install the vpcnet command and the CNI plugins
  vpcnet.cni._runtime:
    step: entry_points
    cni_bin_dir: "{{ vpcnet_cni_bin_dir }}"
