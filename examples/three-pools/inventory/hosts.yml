---
vpcnet:
  hosts:
    shop1:
      ansible_host: 10.0.1.11
    shop2:
      ansible_host: 10.0.1.12
