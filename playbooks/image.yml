---
- name: Look for the fleet
  ansible.builtin.import_playbook: _hosts.yml

- name: Make hosts into images whose instances fill their own pools
  hosts: "{{ vpcnet_hosts | default('vpcnet') }}"
  serial: "{{ vpcnet_serial | default('100%') }}"
  become: true
  gather_facts: false
  vars:
    vpcnet_prove_start: false  # no container is meant to start on the builder
  pre_tasks:
    - name: Check the settings and the host
      vpcnet.cni._preflight:
        image: true
      tags: [always]
  # The check above has held the variables against the roles' argument specs.
  tasks:
    - name: Install the code
      ansible.builtin.import_role:
        name: vpcnet.cni.runtime
        rolespec_validate: false
        allow_duplicates: false
      tags: [runtime]

    - name: Prepare the host
      ansible.builtin.import_role:
        name: vpcnet.cni.host
        rolespec_validate: false
      tags: [host]

    - name: Run the agent
      ansible.builtin.import_role:
        name: vpcnet.cni.agent
        rolespec_validate: false
      vars:
        # An agent that ran here would fill a pool for the builder.
        vpcnet_agent_start: false
      tags: [agent]

    - name: Fill the pool
      ansible.builtin.import_role:
        name: vpcnet.cni.pool
        rolespec_validate: false
      vars:
        vpcnet_reconcile: false
      tags: [pool]

    - name: Tune the host
      ansible.builtin.import_role:
        name: vpcnet.cni.tuning
        rolespec_validate: false
      tags: [tuning]

    - name: Install the CNI configuration
      ansible.builtin.import_role:
        name: vpcnet.cni.cni
        rolespec_validate: false
      tags: [cni]
