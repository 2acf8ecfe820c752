---
- name: Install the code that this role needs, unless the play has done so
  ansible.builtin.import_role:
    name: vpcnet.cni.runtime
    allow_duplicates: false
    rolespec_validate: false  # it runs under any tag, and would mark the role as done
  tags: [runtime]

- name: Install the agent's units and environment, and enable them at boot
  vpcnet.cni._step:
    step: agent_units
  register: __vpcnet_step

# This is no handler, because an interrupted play would lose one. It asks the running process what it was started with.
- name: Start the agent, or restart it if its code or units have changed
  vpcnet.cni._step:
    step: agent_start
    new_service: "{{ __vpcnet_step.new_service }}"
    new_socket: "{{ __vpcnet_step.new_socket }}"
  register: __vpcnet_step
  notify: Prove that a container can start after vpcnet has changed
