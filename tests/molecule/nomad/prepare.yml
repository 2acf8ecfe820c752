---
- name: Install Nomad
  hosts: vpcnet
  gather_facts: false
  tasks:
    - name: Copy the program that `make setup` has fetched
      ansible.builtin.copy:
        src: ../../../build/nomad/bin/nomad
        dest: /usr/local/bin/nomad
        mode: "0755"

    - name: Install its settings and its unit
      ansible.builtin.command: cp -r /usr/local/share/lab/nomad/. /etc
      args:
        creates: /etc/nomad.d
