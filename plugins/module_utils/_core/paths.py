"""Where things are on a node."""

from __future__ import annotations

from pathlib import Path

HOME = Path("/opt/vpcnet")
CURRENT = HOME / "current"
UPGRADING = HOME / "upgrading"  # the new release is current, and its upgrade has not ended
LIBRARIES = HOME / "lib"
CONFIG_DIR = Path("/etc/vpcnet")
STATE_DIR = Path("/var/lib/vpcnet")
RUN_DIR = Path("/run/vpcnet")
SETTINGS = CONFIG_DIR / "pool.json"
AGENT_ENVIRONMENT = CONFIG_DIR / "agent.env"
STORE = STATE_DIR / "pool.db"
TAKEOVER = STATE_DIR / "takeover.json"
AWS_NODE_DIR = Path("/var/run/aws-node")
AWS_NODE_CHECKPOINT = AWS_NODE_DIR / "ipam.json"
SELFTEST_JOURNAL = Path("/var/lib/vpcnet-selftest.json")  # a node that is tested may have no folder of ours
TURN = Path("/run/vpcnet-play.json")  # whose turn it is to change the node, which may have no folder of ours
SOCKET = RUN_DIR / "agent.sock"
SOCKET_AWAY = RUN_DIR / "socket-away"  # a play is replacing the socket, so the plugin waits for it
PORTS_SOCKET = RUN_DIR / "ports.sock"  # of the program that holds published ports
FORWARDING_IS_OURS = RUN_DIR / "forwarding-is-ours"  # we turned it on, and Docker has not run since
IPV6_FORWARDING_IS_OURS = RUN_DIR / "ipv6-forwarding-is-ours"  # the same, until Docker has a bridge with IPv6
DOCKER_PLUGIN_SOCKET = Path("/run/docker/plugins/vpcnet.sock")  # its name is the driver's
ALLOWLIST = Path("/etc/cni/tuning/allowlist.conf")
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
