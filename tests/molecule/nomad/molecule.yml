---
# The job runs under the driver raw_exec. The rest is in ../base.yml.
scenario:
  name: nomad
