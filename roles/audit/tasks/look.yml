---
- name: Audit the node
  vpcnet.cni._audit:
    step: observe
  register: __vpcnet_audit_first
  ignore_errors: true
  ignore_unreachable: true
