---
- name: Learn the node's addresses
  vpcnet.cni._probe:
    survey: true
  register: __vpcnet_survey

- name: Send traffic from a probe
  vpcnet.cni._probe:
    cni_conf_dir: "{{ vpcnet_cni_conf_dir | default(omit) }}"
    cni_bin_dir: "{{ vpcnet_cni_bin_dir | default(omit) }}"
    is_gate: "{{ __vpcnet_gate | default(false) }}"
    peers: "{{ hostvars[__vpcnet_peer].__vpcnet_survey.addresses | default(omit) }}"
    targets: "{{ vpcnet_verify_targets | default(omit) }}"
    timeout: "{{ vpcnet_verify_timeout | default(omit) }}"
  vars:
    # The node before this one, which in a batch of one is of the batch before.
    __vpcnet_peer: "{{ ansible_play_hosts_all[ansible_play_hosts_all.index(inventory_hostname) - 1] }}"
  register: __vpcnet_probe

- name: Say what answered
  ansible.builtin.debug:
    msg: "{{ __vpcnet_probe.msg }}"
