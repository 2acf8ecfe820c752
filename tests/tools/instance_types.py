#!/usr/bin/env python3
"""Write the simulator's table of instance types from moto's copy of DescribeInstanceTypes."""

import itertools
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

TABLE = Path(__file__).resolve().parents[2] / "plugins/module_utils/_core/simulate/instance_table.py"
HEAD = '''"""The network limits of EC2's instance types. Do not edit: tests/tools/instance_types.py writes it."""

# Each line: ENIs, blocks on each, network cards as count x ENIs, whether it can have prefixes, families, sizes.
TABLE = """
'''


def known_limits():
    """As the product reads them from EC2, less ENA Express, which does not matter to the simulator."""
    from moto.ec2.models.instance_types import INSTANCE_TYPES

    from ansible_collections.vpcnet.cni.plugins.module_utils._core.ec2.calls import find_limits

    def call(action, InstanceTypes):
        return {"InstanceTypes": [INSTANCE_TYPES[name] for name in InstanceTypes]}

    found = find_limits(SimpleNamespace(call=call), INSTANCE_TYPES)
    return {name: replace(limits, ena_express=None, ipv6_slots=None) for name, limits in found.items()}


def lines(limits_by_type):
    sizes = defaultdict(list)
    for name, limits in sorted(limits_by_type.items()):
        family, size = name.split(".")
        sizes[limits, family].append(size)
    families = defaultdict(list)
    for (limits, family), names in sizes.items():
        runs = [(enis, len(list(run))) for enis, run in itertools.groupby(limits.cards)]
        cards = "+".join(f"{count}x{enis}" for enis, count in runs)
        families[limits.enis, limits.slots, cards, int(limits.prefixes), ",".join(names)].append(family)
    for (enis, slots, cards, prefixes, names), members in sorted(families.items()):
        line = ""
        for family in members:
            if len(line + family + cards + names) > 105:
                yield f"{enis} {slots} {cards} {prefixes} {line[1:]} {names}"
                line = ""
            line += f",{family}"
        yield f"{enis} {slots} {cards} {prefixes} {line[1:]} {names}"


if __name__ == "__main__":
    sys.path.insert(0, str(TABLE.parents[4] / "build"))
    TABLE.write_text(HEAD + "".join(f"{line}\n" for line in lines(known_limits())) + '"""\n')
