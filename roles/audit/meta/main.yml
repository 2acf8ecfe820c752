---
galaxy_info:
  author: The vpcnet.cni project
  description: Find where nodes differ from the inventory, change nothing, and write reports.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  standalone: false
dependencies: []
