---
- name: Install the code and its libraries
  vpcnet.cni._step:
    step: code
  register: __vpcnet_step

- name: Install the vpcnet command and the CNI plugins
  vpcnet.cni._step:
    step: entry_points
  register: __vpcnet_step
