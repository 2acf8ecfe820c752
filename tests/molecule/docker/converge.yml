---
- name: Install for Docker
  ansible.builtin.import_playbook: vpcnet.cni.site
  vars:
    vpcnet_runtimes: [docker]
