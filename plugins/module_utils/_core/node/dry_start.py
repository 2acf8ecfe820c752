"""Connect a namespace as a container is connected, but with an address that is not the pool's.

Nothing is leased, so the pool sees no demand and EC2 is asked for nothing. The link gets no alias, so no repair takes
it for a container's.
"""

from __future__ import annotations

import random
from collections.abc import Sequence

from ..datapath.guards.program import Policy
from ..datapath.linux import veth
from ..datapath.model import new_link_name
from ..ip_addresses import IPV4, IPV6
from ..kernel import tc
from ..kernel.netlink import Netlink
from ..pool.leases import leasing
from ..pool.model import Lease
from . import container_link
from .attachments import AttachRequest
from .container_link import Attachment

# In a plugin's config, this key asks the agent for a dry start.
KEY = "vpcnet.cni/dry-start"


def connect(request: AttachRequest, namespace: int, pool_mtu: int, families: Sequence[str] = (IPV4,)) -> Attachment:
    # Link-local beside the gateway, and of the prefix for discarded traffic. They are random so that two dry starts at
    # once hardly ever want the same route.
    addresses = {IPV4: f"169.254.1.{random.randint(2, 254)}", IPV6: f"100::{random.randint(1, 0xFFFF):x}"}
    chosen = tuple(addresses[family] for family in families)
    lease = Lease("container", request.owner, chosen, 0.0, new_link_name(request.owner))
    leasing.check_mtu(families, request.tuning.mtu or 0)
    with Netlink() as host:
        made = container_link.make(host, lease, namespace, request.tuning, pool_mtu, Policy())
        # The guards have shown that the kernel can do them, and would be in a chained plugin's way.
        tc.delete_qdisc(host, made.host_end)
    return made


def disconnect(request: AttachRequest) -> None:
    veth.remove(new_link_name(request.owner))
