---
- name: Start a real container
  hosts: vpcnet
  gather_facts: false
  tasks:
    - name: Declare a static pod
      ansible.builtin.copy:
        src: pod.json
        dest: /etc/kubernetes/manifests/
        mode: "0644"

    - name: Start kubelet
      ansible.builtin.service:
        name: kubelet
        state: started

    - name: Reach it
      ansible.builtin.import_tasks: ../reach.yml
