---
proxies:
  hosts:
    proxy1:
      ansible_host: 10.0.1.11
