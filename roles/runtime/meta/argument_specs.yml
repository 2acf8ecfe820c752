---
argument_specs:
  main:
    short_description: Install the vpcnet command, the CNI plugins and their libraries
    description:
      - Unpacks the code under C(/opt/vpcnet) and switches to it in one step, so containers may start meanwhile.
      - The controller gets hash-pinned wheels for the node's Python and CPU, and keeps them under C(XDG_CACHE_HOME).
        The node needs no internet, pip or compiler, and need not be on EC2.
    author: The vpcnet.cni project (@vpcnet)
    options:
      vpcnet_cni_bin_dir:
        description: The folder where the container runtime looks for CNI plugins.
        type: path
        default: /opt/cni/bin
      vpcnet_wheel_dir:
        description: A folder on the controller that holds the pinned wheels. With it, neither pip nor an index is used.
        type: path
      vpcnet_wheel_index_url:
        description:
          - A mirror of PyPI for the controller. Unless given, pip's own settings apply, such as C(PIP_INDEX_URL),
            C(PIP_FIND_LINKS) and C(PIP_NO_INDEX).
        type: str
  remove:
    short_description: Delete the code, the vpcnet command and the CNI plugins
    description:
      - It refuses a node where the role agent, tuning or host is still installed.
      - It also refuses while a network needs the plugins, unless C(vpcnet_force) is true.
    author: The vpcnet.cni project (@vpcnet)
    options:
      vpcnet_cni_bin_dir:
        description: The folder where the container runtime looks for CNI plugins.
        type: path
        default: /opt/cni/bin
