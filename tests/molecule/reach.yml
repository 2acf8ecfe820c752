---
# Tasks for the end of a scenario that has started one container.
- name: Wait for the container's lease
  ansible.builtin.command: vpcnet status --json
  register: status
  changed_when: false
  until: (status.stdout | from_json).leases | length == 1
  retries: 90
  delay: 2

- name: Ping each of its addresses from the controller
  ansible.builtin.command: ping -c1 -w30 {{ item }}
  loop: "{{ (status.stdout | from_json).leases[0].addresses }}"
  delegate_to: localhost
  changed_when: false
