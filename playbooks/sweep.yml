---
- name: Sweep the ENIs that a fleet leaked
  hosts: "{{ lookup('vpcnet.cni._hosts', 'localhost') }}"
  gather_facts: false
  tasks:
    - name: Refuse to guess the fleet
      ansible.builtin.assert:
        that: vpcnet_fleet is defined
        fail_msg: Name the fleet to sweep with -e vpcnet_fleet=NAME. Nodes that set no name are in the fleet 'default'.
        quiet: true

    - name: Find the leaked ENIs
      vpcnet.cni.eni_sweep:
        fleet: "{{ vpcnet_fleet }}"
        delete: "{{ vpcnet_sweep_delete | default(omit) }}"
        min_age: "{{ vpcnet_sweep_min_age | default(omit) }}"
        vpc_id: "{{ vpcnet_sweep_vpc_id | default(omit) }}"
        region: "{{ vpcnet_region | default(omit) }}"
        profile: "{{ vpcnet_profile | default(omit) }}"
        endpoint_url: "{{ vpcnet_endpoint_url | default(omit) }}"
        access_key: "{{ vpcnet_access_key | default(omit) }}"
        secret_key: "{{ vpcnet_secret_key | default(omit) }}"
        session_token: "{{ vpcnet_session_token | default(omit) }}"
      register: __vpcnet_sweep

    - name: List them
      ansible.builtin.debug:
        msg:
          summary: "{{ __vpcnet_sweep.msg }}"
          leaked: "{{ __vpcnet_sweep.leaked }}"
          kept: "{{ __vpcnet_sweep.kept }}"
