---
vpcnet:
  hosts:
    app1:
      ansible_host: 10.0.1.11
    app2:
      ansible_host: 10.0.1.12
