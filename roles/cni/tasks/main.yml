---
- name: Install the code that this role needs, unless the play has done so
  ansible.builtin.import_role:
    name: vpcnet.cni.runtime
    allow_duplicates: false
    rolespec_validate: false  # it runs under any tag, and would mark the role as done
  tags: [runtime]

# The two files are one step, since containers must be able to start after each write.
- name: Install the allowlist and the conflist
  vpcnet.cni.cni_config:
    name: "{{ vpcnet_network_name }}"
    tuning: "{{ vpcnet_container_tuning or omit }}"
    chained_plugins: "{{ vpcnet_chained_plugins or omit }}"
    allowlist: "{{ vpcnet_tuning_allowlist | default(omit) }}"
    filename: 10-vpcnet.conflist
    conf_dir: "{{ vpcnet_cni_conf_dir }}"
    bin_dir: "{{ vpcnet_cni_bin_dir }}"
    state: "{{ 'staged' if vpcnet_cni_state == 'staged' else 'present' }}"
    take_over: "{{ vpcnet_take_over }}"
