"""What the playbooks cost on a small fleet, against the least that Ansible can do."""

import tempfile
import time
from statistics import median

from vpclab.testing import Lab

from .figures import Figure

PING = [{"hosts": "vpcnet", "gather_facts": False, "tasks": [{"ansible.builtin.ping": None}]}]
GOALS = {"audit": 4, "site": 15}


def playbooks(options):
    with Lab.start(nodes=10) as lab, tempfile.TemporaryDirectory() as reports:
        lab.play("vpcnet.cni.site")
        time.sleep(15)  # the agents' first passes end
        runs = {
            "ping": lambda: lab.play(PING),
            "audit": lambda: lab.play("vpcnet.cni.audit", vars={"vpcnet_audit_dir": reports}),
            "site": lambda: lab.play("vpcnet.cni.site"),
        }
        times = {name: [] for name in runs}
        for name in [*runs] * 3:
            started = time.perf_counter()
            play = runs[name]()
            times[name].append(time.perf_counter() - started)
            if name == "site" and play.changed:
                raise RuntimeError(f"a repeated site changed something:\n{play.output}")
    for name, goal in GOALS.items():
        yield Figure(f"`{name}` on 10 nodes, s", median(times[name]), "one `ping`", median(times["ping"]), goal)
