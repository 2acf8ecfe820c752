---
vpcnet:
  children:
    control_plane:
      hosts:
        control1:
          ansible_host: 10.0.1.11
    workers:
      hosts:
        worker1:
          ansible_host: 10.0.1.21
