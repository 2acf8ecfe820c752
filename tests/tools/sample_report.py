"""The report of a made-up fleet, for tests. `python -m tools.sample_report` redraws docs/audit.png from it."""

import ipaddress
import random
import tempfile
from pathlib import Path

from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.checks import confirm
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
from ansible_collections.vpcnet.cni.plugins.plugin_utils import _audit_files

from . import browser

NOW = 1_798_000_000
ZONES = ("eu-west-1a", "eu-west-1b", "eu-west-1c")
SYMPTOMS = {
    1: Symptom(
        "lease_address_lost", "10.0.17.84", "assigned to this instance", "not assigned, while shop/cart uses it"
    ),
    3: Symptom("settings_drift", "warm_ip_target", "5", "30"),
    4: Symptom("eni_pinned", "eni-07c2e91b55d04a3f8", "empty, or well used", "1 of 9 addresses in use: shop/search"),
}


def observations(count, every_node=()):
    """Of each 50 nodes, three have a finding and one cannot be reached."""
    chance = random.Random(1)
    for number in range(count):
        place = {"account": "111122223333", "region": "eu-west-1", "zone": ZONES[number % 3]}
        node = Node(f"web-{number + 1:02}", instance_id=f"i-0{chance.getrandbits(64):016x}", **place)
        if number % 50 == 7:
            yield confirm.not_audited(node, "Connection timed out")
            continue
        last = chance.randint(1, 5)
        uses = [(9, 0, 0)] * chance.randint(1, 2) + [(last, chance.randint(0, 1), 3)]
        enis = tuple(
            EniUse(
                f"eni-{number:015x}{device}", "pool" if device else "primary", 0, device, subnet_id(number % 3), *use
            )
            for device, use in enumerate(uses)
        )
        counts = {name: sum(getattr(eni, name) for eni in enis) for name in ("leased", "cooling", "ready")}
        node = Node(
            **vars(node) | counts | {"cni": "vpcnet", "instance_type": "m5.large", "capacity": 27, "enis": enis}
        )
        found = [SYMPTOMS[number % 50]] if number % 50 in SYMPTOMS else []
        yield NodeObservation(
            node, (*found, *every_node), waivers=(Waiver("2999-01-01", rule="cooldown_short", node="web-1*"),)
        )


def subnet_id(number):
    return f"subnet-0{random.Random(number).getrandbits(64):016x}"


def subnet(number, name=None):
    chance, network = random.Random(number), ipaddress.ip_network(f"10.0.{number % 16 * 16}.0/21")
    cells = list(network.subnets(new_prefix=28))[1:-9]
    prefixes = [str(cell) for cell in cells[40:] if chance.random() < 0.15 * (number % 3)]
    singles = [f"{address}/32" for cell in cells[:40] for address in chance.sample(list(cell), chance.randint(0, 15))]
    owner = {"vpcnet:owner": "pool", "vpcnet:fleet": name or "web"}
    eni = DescribedEni("eni-1", "", "", subnet_id(number), (*prefixes, *singles), tags=owner)
    survey = SubnetDetails(
        subnet_id(number),
        str(network),
        network.num_addresses - 5 - len(singles) - 16 * len(prefixes),
        "vpc-1",
        ZONES[number % 3],
        {"Name": name or f"private-{'abc'[number % 3]}"},
        (SubnetEni(eni),),
        (Reservation(f"{network[-128]}/25", "explicit"),) * (number == 0),
    )
    return audit_json.subnet_entry(survey, reservations_read=True)


def main():
    document = audit_json.build(observations(36), map(subnet, range(3)), {}, "warning", NOW)
    with tempfile.TemporaryDirectory() as folder, browser.started() as chromium:
        _audit_files.write(document, folder)
        chromium.open(Path(folder, "audit.html"), height=1180)
        (Path(__file__).resolve().parents[2] / "docs/audit.png").write_bytes(chromium.screenshot())


if __name__ == "__main__":
    main()
