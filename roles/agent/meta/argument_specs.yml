---
argument_specs:
  main:
    short_description: Run the agent that serves CNI calls and refills the pool
    description:
      - Installs C(vpcnet-agent.socket) and C(vpcnet-agent.service), starts them now and at boot, and restarts the
        agent when it runs other code or settings than are installed. Calls wait on the socket during a restart.
      - Also installs C(vpcnet-ports.socket) and C(vpcnet-ports.service), which holds published ports and runs only
        while there are any.
    author: The vpcnet.cni project (@vpcnet)
    options:
      vpcnet_agent_environment:
        description:
          - Environment variables for the agent, such as C(HTTPS_PROXY). They are stored in a file that only root reads,
            and never shown in a diff.
          - The calls to EC2 that a play or the command C(vpcnet) makes on the node use the same proxy.
        type: dict
      vpcnet_agent_start:
        description: With V(false), an agent that is not running first starts at the next boot, as an image needs.
        type: bool
        default: true
      vpcnet_metrics_textfile:
        description: As in the role C(vpcnet.cni.pool). The agent's unit is allowed to write in this file's folder.
        type: str
  remove:
    short_description: Stop the agent, and delete its units, routes, store and settings
    description:
      - It refuses a node whose pool still holds addresses, so run the removal tasks of the role pool first.
    author: The vpcnet.cni project (@vpcnet)
    options: {}
