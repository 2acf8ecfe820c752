---
major_changes:
  - >-
    ``vpcnet_pools`` gives a workload its own security groups and subnets, on ENIs that its containers share. Each pool
    is a network under every runtime, and on Kubernetes and Nomad a namespace can choose it. Traffic between pools meets
    the groups of both, also on one node. Attach the node's or the controller's IAM policy again before you use it.
minor_changes:
  - >-
    A Docker or podman network of ours whose conflist the node no longer knows starts no container, where it had the
    tuning of ``vpcnet``. Run ``site`` to bring it back.
bugfixes:
  - A play could fail by taking our nftables table for somebody else's, while the agent was replacing it.
  - An assignment that EC2 made only after the call had timed out could leak its addresses on the primary ENI.
  - A return that EC2 made only after the call had timed out could take the address from a container that had got it
    again meanwhile.
  - A drain failed for good if EC2 never answered the creation of an ENI, and IAM then refused it.
  - While ``vpcnet_mark_mask`` moved to bits that overlap the former ones, replies could leave by the wrong ENI.
  - A play that took out ``vpcnet_tuning_allowlist`` still held a new sysctl of ``vpcnet_networks`` to that list. One
    that took a sysctl out of both failed that network's starts for a moment.
  - A Nomad job could give its lease the name of a Kubernetes pod.
