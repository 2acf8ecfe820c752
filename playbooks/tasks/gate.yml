---
- name: Probe
  ansible.builtin.import_tasks: probe.yml
  vars:
    __vpcnet_gate: true

# Ansible by itself stops only when a whole batch has failed.
- name: Stop the rollout if any node has failed
  ansible.builtin.assert:
    that: __vpcnet_failed | length == 0
    quiet: true
    fail_msg: >-
      The rollout stops here, because {{ __vpcnet_failed | join(', ') }} failed.
      Later batches were not touched.
  vars:
    __vpcnet_failed: "{{ ansible_play_hosts_all | difference(ansible_play_hosts) | sort }}"
  any_errors_fatal: true
