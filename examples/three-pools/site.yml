---
- name: Make the pools and their networks
  ansible.builtin.import_playbook: vpcnet.cni.site

- name: Run one service in each pool
  hosts: vpcnet
  become: true
  gather_facts: false
  tasks:
    - name: Make the project's folder
      ansible.builtin.file:
        path: /srv/shop
        state: directory
        mode: "0755"

    - name: Write the Compose file
      ansible.builtin.template:
        src: compose.yaml.j2
        dest: /srv/shop/compose.yaml
        mode: "0644"

    - name: Start the containers
      ansible.builtin.command:
        cmd: docker compose up --detach
        chdir: /srv/shop
      register: compose
      changed_when: "'Started' in compose.stderr"
