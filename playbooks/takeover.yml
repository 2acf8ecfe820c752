---
- name: Look for the fleet
  ansible.builtin.import_playbook: _hosts.yml

- name: Take the node over from aws-node, with its pods running
  hosts: "{{ vpcnet_hosts | default('vpcnet') }}"
  serial: "{{ vpcnet_serial | default([1, '25%']) }}"
  become: true
  gather_facts: false
  pre_tasks:
    # It comes first, so that it prints aws-node's settings while aws-node still runs.
    - name: Plan the takeover, and refuse what the pool cannot carry
      vpcnet.cni._takeover:
        step: plan

    - name: Check the settings and the node
      vpcnet.cni._preflight:
        identity_only: true
      register: __vpcnet_preflight

    - name: End here in check mode, since the plan has listed every step
      ansible.builtin.meta: end_host
      when: ansible_check_mode

  tasks:
    - name: Install the code
      ansible.builtin.import_role:
        name: vpcnet.cni.runtime
        rolespec_validate: false
        allow_duplicates: false

    - name: Prepare the host
      ansible.builtin.import_role:
        name: vpcnet.cni.host
        rolespec_validate: false

    - name: Adopt the pods, and tag the ENIs
      vpcnet.cni._takeover:
        step: adopt

    - name: Run the agent
      ansible.builtin.import_role:
        name: vpcnet.cni.agent
        rolespec_validate: false

    - name: Set our routes, rules and guards beside those of aws-node
      ansible.builtin.import_role:
        name: vpcnet.cni.pool
        rolespec_validate: false

    - name: Tune the host
      ansible.builtin.import_role:
        name: vpcnet.cni.tuning
        rolespec_validate: false

    - name: Switch the conflist
      ansible.builtin.import_role:
        name: vpcnet.cni.cni
        rolespec_validate: false

    - name: Remove the rules of aws-node
      vpcnet.cni._takeover:
        step: finish

  post_tasks:
    - name: Verify the batch before the next begins
      ansible.builtin.import_tasks: tasks/gate.yml
