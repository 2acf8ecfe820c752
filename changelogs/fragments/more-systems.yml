---
breaking_changes:
  - >-
    The playbook ``fetch_wheels`` fills ``vpcnet_wheel_dir``, and needs no checkout. In place of
    ``tests/tools/fetch_wheels.py FOLDER --python 3.9 --cpu aarch64``, run ``ansible-playbook vpcnet.cni.fetch_wheels
    -e vpcnet_wheel_dir=FOLDER``, perhaps with ``vpcnet_wheel_pythons`` and ``vpcnet_wheel_cpus``.
  - >-
    Docker's ``com.docker.network.endpoint.ifname``, Compose's ``interface_name`` and a network with ``--ipv4=false``
    are refused, since they never had an effect. Take them out.
minor_changes:
  - From Docker 28, a container's tuning is in place before its first process runs.
  - A systemd-networkd that has our settings already, as on the EKS image, no longer needs a restart.
bugfixes:
  - >-
    On Linux before 6.2, as on Amazon Linux 2023, a new ENI's link could be brought up before udev had renamed it.
    amazon-ec2-net-utils then waited for a link that did not exist, and applied none of your own addresses meanwhile.
  - Under amazon-ec2-net-utils 2.5.5 to 2.7.0, the host could keep an adopted address, or a self-test's, until a reboot.
  - >-
    A restart of CRI-O or Nomad replaced each workload that had changed a route or a tuned sysctl, and all of them
    while the agent's socket was stopped.
  - An agent that hung made a node with pods NotReady under containerd 2.
  - The network's tuning overwrote a container's own sysctls under CRI-O and Docker.
  - podman before 4 and containerd before 1.6, as on Debian 11, could start no container although ``site`` had passed.
  - nft 0.9.8 could not load a ruleset that was saved while a port was published.
  - Under Docker 28, IPv6 forwarding stayed open to all where the agent had turned it on before Docker did.
  - With iproute2 7, a bare namespace that got a second network after ours could answer by the wrong one.
  - ENIs that the account hides as managed resources were missed in subnet maps and in the search for a free address.
  - Network cards that take only an Elastic Fabric Adapter were counted as room for ENIs.
  - A kill or a power cut during a write left a hidden draft beside the file for good. The next write now removes it.
  - A start that was under way failed when a play took a sysctl out of both its network and the allowlist.
  - A container's connections to the outside ended when ``podman network reload`` took more than two seconds.
  - The metadata filter logged an error of the metadata service when only its caller had given up.
