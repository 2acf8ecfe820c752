---
- name: Keep network managers away from the pool's links and routes
  vpcnet.cni._step:
    step: managers
  register: __vpcnet_step

- name: Restart systemd-networkd after the roles, if that is due and allowed
  ansible.builtin.set_fact:
    __vpcnet_restart_networkd: "{{ __vpcnet_step.restart_networkd }}"
  changed_when: __vpcnet_step.restart_networkd
  notify: Restart systemd-networkd for vpcnet

# A node that has nft may have no package mirror, so the package manager is not even asked there.
- name: Make sure that nftables is installed
  ansible.builtin.include_tasks: "{{ '_nftables_present.yml' if __vpcnet_step.has_nft else '_nftables_install.yml' }}"
