---
- name: Start a real container
  hosts: vpcnet
  gather_facts: false
  tasks:
    - name: Start Nomad
      ansible.builtin.service:
        name: nomad
        state: started

    - name: Wait until it takes jobs
      ansible.builtin.command: nomad node status -self -json
      register: client
      changed_when: false
      until: client.rc == 0 and (client.stdout | from_json).Status == 'ready'
      retries: 90
      delay: 2

    - name: Run a job
      ansible.builtin.command:
        cmd: nomad job run -detach -
        stdin: "{{ lookup('ansible.builtin.file', 'job.hcl') }}"
      changed_when: true

    - name: Reach it
      ansible.builtin.import_tasks: ../reach.yml
