---
galaxy_info:
  author: The vpcnet.cni project
  description: Install the vpcnet command, the CNI plugins and their libraries.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  standalone: false
dependencies: []
