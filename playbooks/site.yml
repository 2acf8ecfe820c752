---
- name: Look for the fleet
  ansible.builtin.import_playbook: _hosts.yml

- name: Identify the later batches
  ansible.builtin.import_playbook: _later_batches.yml

- name: Give containers VPC addresses
  hosts: "{{ vpcnet_hosts | default('vpcnet') }}"
  serial: "{{ vpcnet_serial | default('100%') }}"
  become: true
  gather_facts: false
  pre_tasks:
    - name: Check the settings and the node
      vpcnet.cni._preflight:
        roles_follow: true  # with no task between them that changes a node, so this step may answer for theirs
      register: __vpcnet_preflight
      tags: [always]
    - name: Warn if the fleet's targets cannot fit
      vpcnet.cni._capacity:
      register: __vpcnet_capacity
      run_once: true  # noqa: run-once[task]
      ignore_errors: true
      tags: [capacity]
  # The check above has held the variables against the roles' argument specs.
  tasks:
    - name: Install the code
      ansible.builtin.import_role:
        name: vpcnet.cni.runtime
        rolespec_validate: false
        allow_duplicates: false
      tags: [runtime]

    - name: Warn if a second ENI puts the public address at risk
      vpcnet.cni._public_address:
      tags: [pool]

    - name: Prepare the host
      ansible.builtin.import_role:
        name: vpcnet.cni.host
        rolespec_validate: false
      tags: [host]

    - name: Run the agent
      ansible.builtin.import_role:
        name: vpcnet.cni.agent
        rolespec_validate: false
      tags: [agent]

    - name: Allow the sysctls of any named pools before they are stored
      vpcnet.cni._step:
        step: allow
      tags: [cni]

    - name: Fill the pool
      ansible.builtin.import_role:
        name: vpcnet.cni.pool
        rolespec_validate: false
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

  post_tasks:
    - name: Verify the batch before the next begins, if vpcnet_verify is on
      ansible.builtin.include_tasks:
        file: "{{ 'tasks/gate.yml' if __vpcnet_gated else 'tasks/no_gate.yml' }}"
        apply:
          tags: [always]
      vars:
        __vpcnet_gated: >-
          {{ vpcnet_verify | default(false) | bool and not ansible_check_mode and ansible_run_tags | list != ['capacity'] }}
      tags: [always]
