---
- name: Look for the fleet
  ansible.builtin.import_playbook: _hosts.yml

- name: Hand the node back to aws-node, with its pods running
  hosts: "{{ vpcnet_hosts | default('vpcnet') }}"
  serial: "{{ vpcnet_serial | default([1, '25%']) }}"
  become: true
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Plan the handback, and refuse what aws-node could not carry
      vpcnet.cni._takeover:
        step: plan_handback
      register: __vpcnet_handback

    - name: End here in check mode, since the plan has listed every step
      ansible.builtin.meta: end_host
      when: ansible_check_mode

    - name: Give new pods back to the conflist of aws-node
      ansible.builtin.import_role:
        name: vpcnet.cni.cni
        tasks_from: remove

    - name: Stop the agent
      vpcnet.cni._takeover:
        step: stop
      when: __vpcnet_handback.is_taken_over

    - name: Write the checkpoint and the rules of aws-node, and tag the ENIs
      vpcnet.cni._takeover:
        step: release
      when: __vpcnet_handback.is_taken_over

    - name: Remove our routes, rules and store
      vpcnet.cni._takeover:
        step: withdraw
      when: __vpcnet_handback.is_taken_over

    - name: Undo the host's tuning
      ansible.builtin.import_role:
        name: vpcnet.cni.tuning
        tasks_from: remove

    - name: Put the host back as it was
      ansible.builtin.import_role:
        name: vpcnet.cni.host
        tasks_from: remove

    - name: Remove the code
      ansible.builtin.import_role:
        name: vpcnet.cni.runtime
        tasks_from: remove
