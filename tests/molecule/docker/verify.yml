---
- name: Start a real container
  hosts: vpcnet
  gather_facts: false
  tasks:
    - name: Start it under Docker
      ansible.builtin.command: docker run --detach --network vpcnet localhost/bb:1
      changed_when: true

    - name: Reach it
      ansible.builtin.import_tasks: ../reach.yml
