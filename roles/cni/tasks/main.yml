---
- name: Install the code that this role needs, unless the play has done so
  ansible.builtin.import_role:
    name: vpcnet.cni.runtime
    allow_duplicates: false
    rolespec_validate: false  # it runs under any tag, and would mark the role as done
  tags: [runtime]

# The checks and the files are one step, since containers must be able to start after each write.
- name: Try the conflists on the node, then install them and the allowlist
  vpcnet.cni._step:
    step: networks
  register: __vpcnet_step

# This is no handler, or a second run would pass on the node on which the first has failed.
- name: Prove that a container can start
  vpcnet.cni._start_proof:
  register: __vpcnet_proof
