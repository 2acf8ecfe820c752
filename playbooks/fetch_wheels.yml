---
- name: Fill a folder with the wheels that nodes need
  hosts: "{{ lookup('vpcnet.cni._hosts', 'localhost') }}"
  gather_facts: false
  tasks:
    - name: Fetch the wheels
      vpcnet.cni._fetch_wheels:
