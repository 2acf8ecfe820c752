---
- name: Look for the fleet
  ansible.builtin.import_playbook: _hosts.yml

- name: Give everything back and uninstall
  hosts: "{{ vpcnet_hosts | default('vpcnet') }}"
  serial: "{{ vpcnet_serial | default('100%') }}"
  become: true
  gather_facts: false
  tasks:
    - name: Change nothing on a node that is in use
      ansible.builtin.import_role:
        name: vpcnet.cni.pool
        tasks_from: _refuse_in_use

    - name: Give new containers back to the network that was there before
      ansible.builtin.import_role:
        name: vpcnet.cni.cni
        tasks_from: remove

    - name: Empty the pool
      ansible.builtin.import_role:
        name: vpcnet.cni.pool
        tasks_from: remove

    - name: Undo the host's tuning
      ansible.builtin.import_role:
        name: vpcnet.cni.tuning
        tasks_from: remove

    - name: Remove the agent
      ansible.builtin.import_role:
        name: vpcnet.cni.agent
        tasks_from: remove

    - name: Put the host back as it was
      ansible.builtin.import_role:
        name: vpcnet.cni.host
        tasks_from: remove

    - name: Remove the code
      ansible.builtin.import_role:
        name: vpcnet.cni.runtime
        tasks_from: remove
