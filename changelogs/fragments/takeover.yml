---
major_changes:
  - >-
    The playbook ``takeover`` moves a node from aws-node to the pool with no pod restarted, and ``handback`` moves it
    back.
minor_changes:
  - The option ``link_prefix`` names pods' links as aws-node and Calico do.
  - The option ``mark_mask`` moves the bits of the packet mark that the pool uses, which overlap Cilium's.
