---
- name: Look for the fleet
  ansible.builtin.import_playbook: _hosts.yml

- name: Try on one node all that the pool needs of EC2
  hosts: "{{ vpcnet_hosts | default('vpcnet') }}"
  become: true
  gather_facts: false
  tasks:
    - name: Run the self-test on the first node
      vpcnet.cni._selftest:
      run_once: true  # noqa: run-once[task]
