---
- name: Install the code that this role needs, unless the play has done so
  ansible.builtin.import_role:
    name: vpcnet.cni.runtime
    allow_duplicates: false
    rolespec_validate: false  # it runs under any tag, and would mark the role as done
  tags: [runtime]

# The checks and the files are one step, since containers must be able to start after each write.
- name: Try the conflists on the node, then install them and the allowlist
  vpcnet.cni._networks:
    network_name: "{{ vpcnet_network_name }}"
    container_tuning: "{{ vpcnet_container_tuning or omit }}"
    chained_plugins: "{{ vpcnet_chained_plugins or omit }}"
    tuning_allowlist: "{{ vpcnet_tuning_allowlist | default(omit) }}"
    networks: "{{ vpcnet_networks or omit }}"
    cni_conf_dir: "{{ vpcnet_cni_conf_dir }}"
    cni_bin_dir: "{{ vpcnet_cni_bin_dir }}"
    cni_state: "{{ vpcnet_cni_state }}"
    runtimes: "{{ vpcnet_runtimes | default(omit) }}"
    take_over: "{{ vpcnet_take_over }}"
    open_firewall: "{{ vpcnet_open_firewall | default(omit, true) }}"
    prove_start: "{{ vpcnet_prove_start }}"

# This is no handler, or a second run would pass on the node on which the first has failed.
- name: Prove that a container can start
  vpcnet.cni._start_proof:
