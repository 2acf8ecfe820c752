---
- name: Merge the reports of slices
  hosts: "{{ lookup('vpcnet.cni._hosts', 'localhost') }}"
  gather_facts: false
  tasks:
    - name: Write the reports
      vpcnet.cni.audit_merge:
        src: "{{ vpcnet_audit_slices | default(omit) }}"
        expect: "{{ vpcnet_audit_slice_count | default(omit) }}"
        dest: "{{ vpcnet_audit_dir }}"
        fail_on: "{{ vpcnet_audit_fail_on }}"
      register: __vpcnet_audit_report

    - name: Give the verdict
      ansible.builtin.import_role:
        name: vpcnet.cni.audit
        tasks_from: verdict
