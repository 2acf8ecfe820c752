---
- name: Tune the proxies
  hosts: proxies
  become: true
  gather_facts: false
  roles:
    - vpcnet.cni.tuning
