---
- name: Let addresses cool, or end their leases if forced
  vpcnet.cni._remove:
    step: release
    force: "{{ vpcnet_force | default(omit) }}"
    wait_timeout: "{{ vpcnet_wait_timeout | default(omit) }}"
  register: __vpcnet_removal

- name: Return every address and ENI
  ansible.builtin.import_tasks: _state.yml
  vars:
    __vpcnet_state: drained
  when: __vpcnet_removal.has_pool
