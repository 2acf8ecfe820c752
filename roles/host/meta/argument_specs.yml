---
argument_specs:
  main:
    short_description: Keep the operating system's network managers away from the pool
    description:
      - Sets up whichever of systemd-networkd, udev, NetworkManager, nm-cloud-setup, amazon-ec2-net-utils and cloud-init
        the host has, and installs nftables if it is missing. The primary ENI and your own ENIs and addresses stay managed,
        except by nm-cloud-setup, which is masked.
      - To install nftables on Debian or Ubuntu, Ansible first installs C(python3-apt) if that is missing too.
      - The playbook C(vpcnet.cni.remove) undoes it.
    author: The vpcnet.cni project (@vpcnet)
    options:
      vpcnet_allow_restart:
        description: Whether systemd-networkd may be restarted to take up its settings. Otherwise a warning says that it is due.
        type: bool
        default: false
  remove:
    short_description: Put the network managers back as they were
    description:
      - It also removes nftables if the role installed it, and refuses a node where the role agent is still installed.
    author: The vpcnet.cni project (@vpcnet)
    options: {}
