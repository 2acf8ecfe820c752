---
- name: Let addresses cool, or end their leases if forced
  vpcnet.cni._remove:
    step: release
    force: "{{ vpcnet_force | default(omit) }}"
    wait_timeout: "{{ vpcnet_wait_timeout | default(omit) }}"
    exclude_addresses: "{{ vpcnet_exclude_addresses | default(omit, true) }}"
    has_keys: "{{ vpcnet_refill | default('node') == 'controller' or vpcnet_access_key | default('', true) != '' }}"
  register: __vpcnet_removal

- name: Return every address and ENI
  ansible.builtin.import_tasks: _state.yml
  vars:
    __vpcnet_state: drained
  when: __vpcnet_removal.has_pool

- name: Delete the unattached ENIs that have this node's tags
  vpcnet.cni._unattached_enis:
    refill: "{{ 'controller' if vpcnet_refill | default('node') == 'controller' else omit }}"
    instance_id: "{{ vpcnet_instance_id | default(omit) }}"
    region: "{{ vpcnet_region | default(omit) }}"
    profile: "{{ vpcnet_profile | default(omit) }}"
    endpoint_url: "{{ vpcnet_endpoint_url | default(omit) }}"
    access_key: "{{ vpcnet_access_key | default(omit) }}"
    secret_key: "{{ vpcnet_secret_key | default(omit) }}"
    session_token: "{{ vpcnet_session_token | default(omit) }}"
  when: __vpcnet_removal.has_pool
