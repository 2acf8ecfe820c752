---
- name: Look for the fleet
  ansible.builtin.import_playbook: _hosts.yml

- name: Fill drained pools again
  hosts: "{{ vpcnet_hosts | default('vpcnet') }}"
  serial: "{{ vpcnet_serial | default('100%') }}"
  become: true
  gather_facts: false
  tasks:
    - name: Set the pool's state
      ansible.builtin.import_role:
        name: vpcnet.cni.pool
        tasks_from: _state
      vars:
        __vpcnet_state: present
