---
- name: Install the code that this role needs, unless the play has done so
  ansible.builtin.import_role:
    name: vpcnet.cni.runtime
    allow_duplicates: false
    rolespec_validate: false  # it runs under any tag, and would mark the role as done
  tags: [runtime]

# The kernel goes first, so that nothing it refuses is stored for the next boot.
- name: Set the host's sysctls and link attributes
  vpcnet.cni._step:
    step: tune
  register: __vpcnet_step

- name: Store the tuning, with the unit and udev rule that apply it again
  vpcnet.cni._step:
    step: store_tuning
  register: __vpcnet_step
