---
- name: Start a real container
  hosts: vpcnet
  gather_facts: false
  tasks:
    - name: Start it under podman
      ansible.builtin.command: podman run --detach --network vpcnet localhost/bb:1
      changed_when: true

    - name: Reach it
      ansible.builtin.import_tasks: ../reach.yml

    - name: It has an address of each family
      ansible.builtin.assert:
        that: (status.stdout | from_json).leases[0].addresses | map('regex_search', '[.:]') | list == ['.', ':']
