---
- name: Read EC2 for all nodes
  vpcnet.cni._audit:
    step: compare
  run_once: true # noqa: run-once[task]
  delegate_to: localhost
  register: __vpcnet_audit_compared

- name: Look again at the nodes that disagree with EC2
  vpcnet.cni._audit:
    step: observe
    needed: "{{ inventory_hostname in __vpcnet_audit_compared.mismatched }}"
  register: __vpcnet_audit_second
  ignore_errors: true
  ignore_unreachable: true

- name: Write the reports
  vpcnet.cni._audit:
    step: report
  run_once: true # noqa: run-once[task]
  delegate_to: localhost
  register: __vpcnet_audit_report

- name: Give the verdict
  ansible.builtin.import_tasks: verdict.yml
