---
# With /28 prefixes, even a small instance has addresses for 110 pods.
vpcnet_mode: prefix
