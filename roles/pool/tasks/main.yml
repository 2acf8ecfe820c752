---
- name: Install the code that this role needs, unless the play has done so
  ansible.builtin.import_role:
    name: vpcnet.cni.runtime
    allow_duplicates: false
    rolespec_validate: false  # it runs under any tag, and would mark the role as done
  tags: [runtime]

- name: Store the settings and fill the pool
  ansible.builtin.import_tasks: _configure.yml
  notify: Prove that a container can start after vpcnet has changed
