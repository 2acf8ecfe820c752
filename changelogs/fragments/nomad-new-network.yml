---
bugfixes:
  - >-
    cni - a Nomad job that was submitted in the first seconds after a play had added its network stayed blocked with
    "missing network". The role now gives Nomad's client the time to tell its servers of the network.
