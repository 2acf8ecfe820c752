"""The one way to wait until a node has done all that follows from what a test did to it, or to EC2.

A node makes its EC2 calls side by side, hears each answer some time after EC2 has made the change, and only then
mends its kernel. So neither EC2 nor the node's status alone says that it is done.
"""

import json
import os
import subprocess

from vpclab import layout
from vpclab.testing import CommandError, wait_until

# It stays for the whole wait, since starting Python and importing the core cost far more than a look.
_OBSERVER = """
import json, subprocess, sys, time
sys.path.insert(0, "/opt/vpcnet/current/core")
from vpcnet_core.datapath import plan
from vpcnet_core.node import repair
from vpcnet_core.node.session import Session
from vpcnet_core.pool.planning import planner
from vpcnet_core.pool.planning.waits import Wait

SOON = 10  # a step that is further off, such as the end of a long cooldown, is not waited for

def has_reconcile_process():
    pid = subprocess.check_output("systemctl show --property MainPID --value vpcnet-agent".split(), text=True).strip()
    if pid == "0":
        sys.exit("the agent is not running")
    return subprocess.run(["pgrep", "--parent", pid, "--full", "vpcnet reconcile"], capture_output=True).stdout

def look():
    session, now = Session(), time.time()
    pool, settings = session.peek(), session.settings()
    if pool is None:
        return {"busy": "it has no store of this boot"}
    planned = planner.plan(pool, settings, now)
    if planned.node != pool:
        return {"busy": "its store has not caught up with the settings or the time"}
    step = planned.step if settings.refill == "node" else None
    if pool.jobs or (step and not (isinstance(step, Wait) and step.until > now + SOON)):
        return {"busy": f"its next step is {pool.jobs or step}"}
    if has_reconcile_process():
        return {"busy": "its reconcile process is running"}
    if fixes := plan.fixes(pool, settings, repair.observe(pool)):
        return {"busy": f"its kernel needs {[str(fix) for fix in fixes]}"}
    if session.peek() != pool:
        return {"busy": "its store has just changed"}
    enis = {eni.id: eni for eni in pool.enis.values() if eni.exists and eni.role != "foreign"}
    held = [block for block in pool.blocks.values() if block.state == "held"]
    return {
        "busy": None,
        "ready": planned.snapshots["default"].counts.ready,
        "blocks": {name: [block.cidr for block in held if block.eni == name] for name in enis},
        "elastic": [f"{address}/32" for eni in enis.values() for address in eni.elastic],
    }

for _request in sys.stdin:
    print(json.dumps(look()), flush=True)
"""


def settle(node, *, ready=None, enis=None):
    """Until the pool has no step to take, its kernel needs no fix, and it believes nothing that EC2 contradicts.

    It must then also have `ready` addresses ready and `enis` ENIs, where those are given. The reconcile process has
    gone too, so whatever happens next is the agent's own doing.
    """
    if layout.OTHER_COLLECTIONS in os.environ:  # the observer needs the checkout's core
        node.sh("vpcnet wait-ready --timeout 120")
        return
    command = ["python3", "-I", "-S", "-B", "-c", _OBSERVER]
    with node.popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as observer:

        def look():
            print(file=observer.stdin, flush=True)
            if line := observer.stdout.readline():
                return json.loads(line)
            ended = subprocess.CompletedProcess(command, observer.wait(), "", observer.stderr.read())
            raise CommandError(node.name, "the observer", ended)

        def has_settled():
            seen = look()
            assert not seen["busy"], seen["busy"]
            _agrees_with_ec2(seen, node.enis())
            assert ready in (None, seen["ready"]), f"{seen['ready']} are ready, not {ready}"
            assert enis in (None, len(seen["blocks"])), f"it has {len(seen['blocks'])} ENIs, not {enis}"
            return True

        wait_until(has_settled, 120, what=f"{node.name} to settle")


def _agrees_with_ec2(seen, attached):
    listed = {eni["NetworkInterfaceId"]: eni for eni in attached}
    for eni_id, blocks in seen["blocks"].items():
        assert eni_id in listed, f"{eni_id} is not attached"
        eni = listed[eni_id]
        singles = {f"{each['PrivateIpAddress']}/32": "Association" in each for each in eni["PrivateIpAddresses"]}
        prefixes = [each[kind] for kind in ("Ipv4Prefix", "Ipv6Prefix") for each in eni.get(f"{kind}es", ())]
        assert set(blocks) <= {*singles, *prefixes}, f"EC2 does not list all of {blocks} on {eni_id}"
        unknown = [block for block in blocks if singles.get(block) and block not in seen["elastic"]]
        assert not unknown, f"it has not heard of the Elastic IPs of {unknown}"
