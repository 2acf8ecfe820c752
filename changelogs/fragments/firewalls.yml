---
minor_changes:
  - >-
    The pool option ``open_firewall`` (``vpcnet_open_firewall``) lets containers' traffic through iptables, ufw,
    nftables and firewalld. It is off by default.
  - >-
    ``vpcnet status``, ``pool_info`` and the metrics (cause ``firewall_blocks``) report a firewall that drops containers'
    traffic. Status and the audit give the commands that open it.
bugfixes:
  - >-
    Containers have traffic on a host where Docker has set the ``FORWARD`` policy to ``DROP``. The pool lets its links
    through in ``DOCKER-USER``, and ``remove`` takes those rules away.
