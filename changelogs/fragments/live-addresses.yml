---
bugfixes:
  - >-
    If the store was lost while the agent was calling EC2, the new one could lack the running containers' leases for up
    to 10 seconds. With a ``cooldown`` shorter than that, their addresses could go back to EC2.
  - >-
    Stale reads of EC2 no longer cut off a container whose address was on another ENI of the same node a moment before.
  - An ENI is no longer given back while an address on it is cooling and stale reads omit that address.
