---
- name: Summary of the audit
  vpcnet.cni._summary:
    lines: "{{ __vpcnet_audit_report.summary }}"
  run_once: true # noqa: run-once[task]
  delegate_to: localhost
  when: __vpcnet_audit_report is not skipped

- name: Fail on the fleet's findings
  ansible.builtin.assert:
    that: __vpcnet_audit_report.passed
    quiet: true
    fail_msg: >-
      {{ __vpcnet_audit_report.totals.findings.failing }} of the fleet's findings reached vpcnet_audit_fail_on:
      see the summary above, and the reports in {{ __vpcnet_audit_report.dest }}
  run_once: true # noqa: run-once[task]
  delegate_to: localhost
  when: __vpcnet_audit_report is not skipped
