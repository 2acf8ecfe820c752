---
vpcnet_cni_conf_dir: /etc/cni/net.d
vpcnet_cni_bin_dir: /opt/cni/bin
vpcnet_network_name: vpcnet
vpcnet_cni_state: active
vpcnet_take_over: false
vpcnet_container_tuning: {}
vpcnet_chained_plugins: []
vpcnet_networks: []
vpcnet_prove_start: true
