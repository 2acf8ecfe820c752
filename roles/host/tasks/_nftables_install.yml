---
- name: Record that nftables is ours to remove later
  vpcnet.cni._step:
    step: note_nftables
  register: __vpcnet_step

# In check mode the apt module fails on a host that lacks python3-apt.
- name: Install the package nftables
  ansible.builtin.package:
    name: nftables
    state: present
    update_cache: true  # a new instance has no package lists yet
  environment:
    NEEDRESTART_SUSPEND: "1"  # or Ubuntu would restart other people's services
  when: not ansible_check_mode
  register: __vpcnet_nftables
  ignore_errors: true

- name: Refuse a node that could not get nftables
  ansible.builtin.assert:
    that: __vpcnet_nftables is not failed
    fail_msg: >-
      Install the package nftables on the node, or bake it into the image.
      The package manager said: {{ __vpcnet_nftables.msg | default('nothing') }}
    quiet: true
