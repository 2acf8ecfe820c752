---
# The capacity warning comes in the first batch but is about the whole fleet. A host's faults wait for its own batch.
- name: Identify the later batches
  # Without batches there is nobody to ask, and a task for every host would still cost its time.
  hosts: "{{ vpcnet_hosts | default('vpcnet') if vpcnet_serial is defined else 'localhost' }}"
  become: true
  gather_facts: false
  tags: [capacity]
  tasks:
    - name: Ask each node who it is, if the rollout has batches
      vpcnet.cni._preflight:
        needed: "{{ vpcnet_serial is defined }}"
        identity_only: true
      register: __vpcnet_preflight
      failed_when: false
      ignore_unreachable: true
