---
bugfixes:
  - >-
    takeover - a pod that aws-node had started after coming back by accident could lose its address once aws-node had
    stopped again. The agent could drop it from aws-node's checkpoint, ``site`` and ``drain`` could return its address
    to EC2, and ``ip_lease`` could lease it. All of them now refuse until ``takeover`` has adopted the pod, and the
    status, the doctor and the audit name it.
  - >-
    remove - with ``vpcnet_force`` beside a running aws-node, it took the network away and ended every lease before it
    was refused. It now refuses first.
  - vpcnet wait-ready - it reported a node as ready on which no container could start because of aws-node.
  - >-
    takeover - when a pod's link lost the gateway's address, the agent took it for a new pod of aws-node's, refused
    every start and left that pod cut off. It now mends the link.
