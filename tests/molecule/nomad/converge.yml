---
- name: Install for Nomad
  ansible.builtin.import_playbook: vpcnet.cni.site
  vars:
    vpcnet_runtimes: [nomad]
