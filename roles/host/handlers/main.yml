---
- name: Restart systemd-networkd for vpcnet
  ansible.builtin.systemd_service:
    name: systemd-networkd.service
    state: restarted
