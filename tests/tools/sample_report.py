"""The report of a made-up fleet, for tests.

In `tests`, `PYTHONPATH=../build python -m tools.sample_report` redraws docs/audit.png from it.
"""

import ipaddress
import random
import tempfile
from dataclasses import replace
from pathlib import Path

from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit import lease_lists, rules
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.checks import confirm, ec2
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.records import (
    EniUse,
    Node,
    NodeObservation,
    Waiver,
)
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.report import audit_json
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.symptoms import Symptom
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ec2.subnet_reads import (
    Reservation,
    SubnetDetails,
    SubnetEni,
)
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import DescribedEni
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.tags import timestamp
from ansible_collections.vpcnet.cni.plugins.plugin_utils import _audit_files

from . import browser

NOW = 1_798_000_000
ZONES = ("eu-west-1a", "eu-west-1b", "eu-west-1c")
SERVICES = ("shop/cart", "shop/search", "shop/checkout", "billing/invoices", "mail/sender")
SYMPTOMS = {
    1: ec2.lost_lease("10.0.17.84", "shop/cart", 0),
    3: Symptom(rules.SETTINGS_DRIFT, "warm_ip_target", "5", "30"),
    4: Symptom(
        rules.ENI_PINNED, "eni-07c2e91b55d04a3f8", "empty, or well used", "1 of 9 addresses in use: shop/search"
    ),
}


def observations(count, every_node=(), leases=None):
    """Of each 50 nodes, three have a finding and one cannot be reached. `leases`, up to 64, is for each of the rest."""
    chance = random.Random(1)
    for number in range(count):
        place = {"account": "111122223333", "region": "eu-west-1", "zone": ZONES[number % 3]}
        node = Node(f"web-{number + 1:02}", instance_id=f"i-0{chance.getrandbits(64):016x}", **place)
        if number % 50 == 7:
            yield confirm.not_audited(node, "Connection timed out")
            continue
        full, last = divmod(leases, 9) if leases else (chance.randint(1, 2), chance.randint(1, 5))
        uses = [(9, 0, 0)] * full + [(last, chance.randint(0, 1), 3)]
        enis = tuple(
            EniUse(
                f"eni-{number:015x}{device}", "pool" if device else "primary", 0, device, subnet_id(number % 3), *use
            )
            for device, use in enumerate(uses)
        )
        node = replace(
            node,
            cni="vpcnet",
            instance_type="m5.large",
            capacity=max(27, 9 * len(enis)),
            enis=enis,
            mode="secondary",
            subnet_threshold=90,
            leases=lease_lists.as_text(_leases(number, enis)),
            **{name: sum(getattr(eni, name) for eni in enis) for name in ("leased", "cooling", "ready")},
        )
        found = [SYMPTOMS[number % 50]] if number % 50 in SYMPTOMS else []
        yield NodeObservation(
            node, (*found, *every_node), waivers=(Waiver("2999-01-01", rule="cooldown_short", node="web-1*"),)
        )


def _leases(number, enis):
    """No two nodes share an address. Those of the first 70 nodes lie in their subnets, and web-02 has 10.0.17.84."""
    chance = random.Random(f"leases of {number}")
    for place, eni in enumerate(each for each in enis for _ in range(each.leased)):
        block, offset = divmod(340 + number // 3 * 64 + place, 2048)
        address = f"10.{block}.{number % 3 * 16 + offset // 256}.{offset % 256}"
        name = SERVICES[place % 5]
        suffix = f"-{chance.getrandbits(40):010x}"
        yield {
            "address": address,
            "addresses": [address],
            "name": name + suffix if place else name,
            "kind": "container",
            "container_id": f"{chance.getrandbits(256):064x}",
            "eni": eni.id,
            "since": timestamp(NOW - chance.randint(60, 900_000)),
            "lost": False,
            "pool": "default",
        }


def subnet_id(number):
    return f"subnet-0{random.Random(number).getrandbits(64):016x}"


def subnet(number, name=None, unseen=0, now=NOW):
    """`unseen` addresses are in use by another account."""
    chance, network = random.Random(number), ipaddress.ip_network(f"10.0.{number % 16 * 16}.0/21")
    cells = list(network.subnets(new_prefix=28))[1:-9]
    prefixes = [str(cell) for cell in cells[40:] if chance.random() < 0.15 * (number % 3)]
    singles = [f"{address}/32" for cell in cells[:40] for address in chance.sample(list(cell), chance.randint(0, 15))]
    owner = {"vpcnet:owner": "pool", "vpcnet:fleet": name or "web"}
    blocks = (*prefixes, *singles[2:])
    enis = [
        SubnetEni(DescribedEni("eni-1", "", "", subnet_id(number), blocks[start : start + 9], tags=owner))
        for start in range(0, len(blocks), 9)
    ]
    enis.append(SubnetEni(DescribedEni("eni-2", "", "", subnet_id(number), tuple(singles[:2])), "nat_gateway"))
    details = SubnetDetails(
        subnet_id(number),
        str(network),
        network.num_addresses - 5 - len(singles) - 16 * len(prefixes) - unseen,
        "vpc-1",
        ZONES[number % 3],
        {"Name": name or f"private-{'abc'[number % 3]}"},
        tuple(enis),
        (Reservation(f"{network[-128]}/25", "explicit"),) if number == 0 else (),
    )
    return audit_json.subnet_entry(details, now, reservations_read=True)


def main():
    subnets = [subnet(0), subnet(1), subnet(2, unseen=1420)]
    document = audit_json.build(observations(36), subnets, {}, "warning", NOW)
    with tempfile.TemporaryDirectory() as folder, browser.started() as chromium:
        _audit_files.write(document, folder)
        chromium.open(Path(folder, "audit.html"), "leases.q=10.0.17.84", height=1640)
        (Path(__file__).resolve().parents[2] / "docs/audit.png").write_bytes(chromium.screenshot())


if __name__ == "__main__":
    main()
