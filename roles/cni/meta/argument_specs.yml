---
argument_specs:
  main:
    short_description: Install the vpcnet network's conflist and the sysctl allowlist
    description:
      - Writes C(10-vpcnet.conflist) and C(/etc/cni/tuning/allowlist.conf), in an order that never leaves them at odds.
      - Gives podman, Docker and Nomad the same network. None of them is restarted.
      - Each pool in C(vpcnet_pools) gets a network of its own name in the same way.
      - First it tries the conflist on the node's kernel, and refuses what would stop containers from starting.
      - It ends by proving that a container can start. Containers that are running keep their settings.
    author: The vpcnet.cni project (@vpcnet)
    options:
      vpcnet_cni_conf_dir:
        description: The folder where the container runtime looks for networks.
        type: path
        default: /etc/cni/net.d
      vpcnet_cni_bin_dir:
        description: The folder where the container runtime looks for CNI plugins.
        type: path
        default: /opt/cni/bin
      vpcnet_network_name:
        description: The network's name.
        type: str
        default: vpcnet
      vpcnet_cni_state:
        description:
          - V(staged) installs the conflist under a name that sorts last, so new containers stay with the old network.
          - It is also the way back, since it restores the files that a take-over moved.
        type: str
        choices: [active, staged]
        default: active
      vpcnet_take_over:
        description: Whether to move aside the files that sort before ours or use our network's name.
        type: bool
        default: false
      vpcnet_container_tuning:
        description:
          - Settings for each new container.
          - The keys are C(sysctl), C(mac), C(mtu), C(promisc), C(allmulti) and C(txqlen), as in M(vpcnet.cni.tuning).
        type: dict
        default: {}
      vpcnet_chained_plugins:
        description: The plugins that run after C(vpcnet), each as a conflist holds it.
        type: list
        elements: dict
        default: []
      vpcnet_tuning_allowlist:
        description:
          - The sysctls that containers may be given, as plain names or RE2 patterns. An empty list allows none.
          - Give a list, or the text of a file.
          - Unless it is set, the node keeps, or gets back, the allowlist that it had without this role.
        type: raw
      vpcnet_networks:
        description:
          - Further networks, for runtimes that choose one by name. The audit checks them too.
          - Each has C(name) and perhaps C(pool), C(tuning) and C(chained_plugins), or else C(config), a whole conflist. These
            keys and C(filename) are as in M(vpcnet.cni.cni_config), but the file is C(50-NAME.conflist) unless given.
          - One on a named pool takes no C(filename), and sorts last so that it is never a runtime's default.
          - A network that is taken off the list is removed from the node.
        type: list
        elements: dict
        default: []
      vpcnet_runtimes:
        description:
          - The runtimes that get the networks in a form of their own. Unless it is set, these are the ones that the
            node has, and one that cannot have them gets a warning. For one that is listed, that is an error.
          - The conflists, which containerd, CRI-O and podman with CNI read, are always installed.
        type: list
        elements: str
        choices: [podman, docker, nomad]
      vpcnet_prove_start:
        description:
          - Whether the roles end by running the conflist's plugins for a throwaway namespace, and fail if that fails.
          - Turn it off for a chained plugin that serves only real pods, or a firewall that is meant to forward only some ports.
        type: bool
        default: true
  remove:
    short_description: Take the conflist away, and put back the files that it replaced
    description:
      - Containers that are running keep their network.
    author: The vpcnet.cni project (@vpcnet)
    options:
      vpcnet_cni_conf_dir:
        description: The folder where the container runtime looks for networks.
        type: path
        default: /etc/cni/net.d
