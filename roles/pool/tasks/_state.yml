---
- name: Make the pool {{ __vpcnet_state }}
  vpcnet.cni.warm_pool:
    state: "{{ __vpcnet_state }}"
    # Named so that the controller's credentials are not sent to the node.
    refill: "{{ 'controller' if vpcnet_refill | default('node') == 'controller' else omit }}"
    instance_id: "{{ vpcnet_instance_id | default(omit) }}"
    wait_timeout: "{{ vpcnet_wait_timeout | default(omit) }}"
    region: "{{ vpcnet_region | default(omit) }}"
    profile: "{{ vpcnet_profile | default(omit) }}"
    endpoint_url: "{{ vpcnet_endpoint_url | default(omit) }}"
    access_key: "{{ vpcnet_access_key | default(omit) }}"
    secret_key: "{{ vpcnet_secret_key | default(omit) }}"
    session_token: "{{ vpcnet_session_token | default(omit) }}"
