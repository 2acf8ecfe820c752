---
- name: Give the host's sysctls and link attributes their original values
  vpcnet.cni._host_tuning:
    step: apply
    settings: {}

- name: Delete the stored tuning, its unit and its udev rule
  vpcnet.cni._host_tuning:
    step: store
    settings: {}
