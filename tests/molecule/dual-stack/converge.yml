---
- name: Install with both families
  ansible.builtin.import_playbook: vpcnet.cni.site
  vars:
    vpcnet_ip_families: [ipv4, ipv6]
