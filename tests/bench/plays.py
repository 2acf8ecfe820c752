"""What the playbooks cost on a small fleet, against the least that Ansible can do."""

import tempfile
import time
from statistics import median

from vpclab.testing import Lab

from .figures import Figure

PING = [{"hosts": "vpcnet", "gather_facts": False, "tasks": [{"ansible.builtin.ping": None}]}]
GOALS = {"first": 20, "site": 6, "audit": 2.5}
MEASURES = {"first": "A first `site`", "site": "`site` with nothing to change", "audit": "`audit`"}


def playbooks(options):
    with Lab.start(nodes=1) as lab:
        lab.play("vpcnet.cni.site")  # the controller builds its archives once for each release, whatever the fleet
    with Lab.start(nodes=10) as lab, tempfile.TemporaryDirectory() as reports:
        times = {"first": [_timed(lab, "vpcnet.cni.site")[0]], "ping": [], "audit": [], "site": []}
        time.sleep(15)  # the agents' first passes end
        playbooks = {"ping": PING, "audit": "vpcnet.cni.audit", "site": "vpcnet.cni.site"}
        for name in [*playbooks] * 3:
            seconds, play = _timed(lab, playbooks[name], vars={"vpcnet_audit_dir": reports})
            times[name].append(seconds)
            if name == "site" and play.changed:
                raise RuntimeError(f"a repeated site changed something:\n{play.output}")
    for name, goal in GOALS.items():
        yield Figure(f"{MEASURES[name]} on 10 nodes, s", median(times[name]), "one `ping`", median(times["ping"]), goal)


def _timed(lab, playbook, **options):
    started = time.perf_counter()
    play = lab.play(playbook, **options)
    return time.perf_counter() - started, play
