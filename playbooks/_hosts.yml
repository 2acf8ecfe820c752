---
- name: Look for the fleet
  # The lookup fails where no host matches. This play has nothing else to do.
  hosts: "{{ lookup('vpcnet.cni._hosts', vpcnet_hosts | default('vpcnet')) and 'localhost' }}"
  gather_facts: false
  tasks: []
