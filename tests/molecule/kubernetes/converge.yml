---
- name: Install with no variable
  ansible.builtin.import_playbook: vpcnet.cni.site
