---
- name: Install kubelet
  hosts: vpcnet
  gather_facts: false
  tasks:
    - name: Copy the program that `make setup` has fetched
      ansible.builtin.copy:
        src: ../../../build/kubernetes/bin/kubelet
        dest: /usr/local/bin/kubelet
        mode: "0755"
