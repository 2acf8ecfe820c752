---
galaxy_info:
  author: The vpcnet.cni project
  description: Keep the operating system's network managers away from the pool's ENIs, routes and rules.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  standalone: false
dependencies: []
