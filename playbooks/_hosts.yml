---
# Ansible takes a play that matches no host for a success.
- name: Look for the fleet
  hosts: localhost
  gather_facts: false
  tags: [always]
  tasks:
    - name: Refuse to run on no host
      ansible.builtin.assert:
        that: query('ansible.builtin.inventory_hostnames', vpcnet_hosts | default('vpcnet')) | length > 0
        fail_msg: >-
          No host matches '{{ vpcnet_hosts | default('vpcnet') }}': give an inventory that has the group vpcnet (-i),
          or name other hosts with -e vpcnet_hosts=PATTERN.
        quiet: true
