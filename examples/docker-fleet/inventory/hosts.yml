---
vpcnet:
  children:
    web:
      hosts:
        web1:
          ansible_host: 10.0.1.11
    builders:
      hosts:
        builder1:
          ansible_host: 10.0.1.21
