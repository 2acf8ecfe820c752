---
- name: Give pods VPC addresses
  ansible.builtin.import_playbook: vpcnet.cni.site

- name: Admit only as many pods as the node has addresses for
  hosts: vpcnet
  become: true
  gather_facts: false
  tasks:
    - name: Look for kubelet's settings, which exist once the node has joined
      ansible.builtin.stat:
        path: "{{ kubelet_config }}"
      register: kubelet_settings

    - name: Ask the node for its limit
      ansible.builtin.command: vpcnet max-pods --limit 110
      register: max_pods
      changed_when: false

    - name: Set maxPods
      ansible.builtin.lineinfile:
        path: "{{ kubelet_config }}"
        regexp: "^maxPods:"
        line: "maxPods: {{ max_pods.stdout }}"
      when: kubelet_settings.stat.exists and max_pods is not skipped
      notify: Restart kubelet

  handlers:
    - name: Restart kubelet
      ansible.builtin.service:
        name: kubelet
        state: restarted
