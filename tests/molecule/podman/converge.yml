---
- name: Install for podman
  ansible.builtin.import_playbook: vpcnet.cni.site
  vars:
    vpcnet_runtimes: [podman]
