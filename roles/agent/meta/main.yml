---
galaxy_info:
  author: The vpcnet.cni project
  description: Run the agent that serves CNI calls and refills the pool.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  standalone: false
# tasks/main.yml imports the role runtime. As a dependency it would also be installed by the removal tasks.
dependencies: []
