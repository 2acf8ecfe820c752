---
galaxy_info:
  author: The vpcnet.cni project
  description: Tune the host's network sysctls and links, and keep that across reboots.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  standalone: false
# tasks/main.yml imports the role runtime. As a dependency it would also be installed by the removal tasks.
dependencies: []
