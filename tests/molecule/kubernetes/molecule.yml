---
# This is containerd under kubelet. The rest is in ../base.yml.
scenario:
  name: kubernetes
