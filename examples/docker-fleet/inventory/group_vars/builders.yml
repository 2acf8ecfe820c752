---
vpcnet_mode: prefix
vpcnet_policy: auto
vpcnet_minimum_ip_target: 48
