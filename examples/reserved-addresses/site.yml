---
- name: Reserve the addresses in EC2
  hosts: vpcnet
  gather_facts: false
  tasks:
    - name: Keep EC2 from giving them to anybody else  # noqa: run-once[task]
      vpcnet.cni.address_reservation:
        subnet_id: "{{ app_subnet }}"
        address: "{{ item.address }}"
        name: "{{ item.owner }}"
      loop: "{{ vpcnet_reserved_addresses }}"
      delegate_to: localhost
      run_once: true

- name: Give containers VPC addresses
  ansible.builtin.import_playbook: vpcnet.cni.site

- name: Run each container on its host
  hosts: vpcnet
  become: true
  gather_facts: false
  tasks:
    - name: List the running containers
      ansible.builtin.command: podman ps --format {% raw %}{{.Names}}{% endraw %}
      register: running
      changed_when: false

    - name: Remove those that belong on another host
      ansible.builtin.command: podman rm --force {{ item.key }}
      loop: "{{ app_containers | dict2items }}"
      when: item.value.host != inventory_hostname and item.key in running.stdout_lines
      changed_when: true

    - name: Start the others, which get their addresses by their names
      ansible.builtin.command: podman run --detach --replace --network vpcnet --name {{ item.key }} {{ item.value.image }}
      loop: "{{ app_containers | dict2items }}"
      when: item.value.host == inventory_hostname and item.key not in running.stdout_lines
      changed_when: true
