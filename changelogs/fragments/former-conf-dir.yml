---
bugfixes:
  - >-
    When ``vpcnet_cni_conf_dir`` changes, the role ``cni`` takes its conflist out of the former folder, and puts back
    what a take-over had moved there. The file used to stay with its old settings. If a second runtime reads another
    folder, give it the network with a ``cni_config`` task.
