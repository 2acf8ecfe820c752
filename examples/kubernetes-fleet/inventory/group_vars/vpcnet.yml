---
ansible_user: admin
# This is where kubeadm puts kubelet's settings.
kubelet_config: /var/lib/kubelet/config.yaml

vpcnet_fleet: cluster
vpcnet_metrics_listen: "0.0.0.0:9477"
