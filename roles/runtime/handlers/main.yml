---
# The roles agent and pool notify this. It is here because both bring in this role.
- name: Prove that a container can start after vpcnet has changed
  vpcnet.cni._start_proof:
