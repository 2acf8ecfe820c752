---
- name: Install the code that this role needs, unless the play has done so
  ansible.builtin.import_role:
    name: vpcnet.cni.runtime
    allow_duplicates: false
    rolespec_validate: false  # it runs under any tag, and would mark the role as done
  tags: [runtime]

- name: Install the agent's units and environment, and enable them at boot
  vpcnet.cni._agent:
    step: install
    environment: "{{ vpcnet_agent_environment | default({}, true) | to_json }}"
    metrics_textfile: "{{ vpcnet_metrics_textfile | default(omit) }}"
  register: __vpcnet_units

# This is no handler, because an interrupted play would lose one. It asks the running process what it was started with.
- name: Start the agent, or restart it if its code or units have changed
  vpcnet.cni._agent:
    step: run
    environment: "{{ vpcnet_agent_environment | default({}, true) | to_json }}"
    metrics_textfile: "{{ vpcnet_metrics_textfile | default(omit) }}"
    start: "{{ vpcnet_agent_start }}"
    outdated: "{{ __vpcnet_code.needs is defined or __vpcnet_units.new_service }}"
    new_socket: "{{ __vpcnet_units.new_socket }}"
  notify: Prove that a container can start after vpcnet has changed
