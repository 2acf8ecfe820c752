---
- name: Give the host's sysctls and link attributes their original values
  vpcnet.cni._step:
    step: tune
    host_tuning: {}
  register: __vpcnet_step

- name: Delete the stored tuning, its unit and its udev rule
  vpcnet.cni._step:
    step: store_tuning
    host_tuning: {}
  register: __vpcnet_step
