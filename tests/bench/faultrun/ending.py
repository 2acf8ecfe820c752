"""The checks once the faults have stopped. That for starvation also comes before them."""

import tempfile

from vpclab.testing import wait_until

from .ec2_faults import THIEF, blocks_of
from .ledger import DEFAULT, say
from .pools import BARRED, pool_of

# The pool lets reads trail a write by five minutes before it gives up on an answer that it lost.
PATIENCE = 420
# More containers than one ENI has single addresses for.
GREED = 16


def check_not_starved(workload, pool):
    """The pool is emptied, and must start a container after the others have taken what they can."""
    node, ledger = workload.node, workload.ledger
    if not workload.pool_options:
        return
    workload.stop(list(ledger.live(node.name, pool)))
    others = [each for each in workload.served if each != pool]
    workload.start([each for each in others for _more in range(GREED - len(ledger.live(node.name, each)))])
    _expect(ledger, lambda: workload.start([pool]), f"a start in the pool {pool} of {node.name}")


def check_settled(workload):
    """With the last containers still running, but for those whose address the run took."""
    node, ledger = workload.node, workload.ledger
    workload.stop({each.name for each in ledger.holders() if each.node == node.name and ledger.is_robbed(each)})

    def agrees():
        status, enis = node.status(), node.enis()
        leases = {lease["container_id"]: set(lease["addresses"]) for lease in status["leases"]}
        assert leases == workload.ledger.live(node.name), "the leases are not the live containers'"
        assert {eni["id"] for eni in status["enis"]} == {eni["NetworkInterfaceId"] for eni in enis}, "other ENIs"
        held = {block["cidr"].removesuffix("/32") for block in status["blocks"] + status["ipv6_prefixes"]}
        assigned = {block for eni in enis for block in blocks_of(eni)}
        assert held == assigned, f"only the pool has {held - assigned}, only EC2 has {assigned - held}"
        assert not status["counts"]["in_flight"], f"in flight: {status['in_flight']}"
        # A pool leaves a subnet that EC2 called full alone for up to 75 s, and has to recover by itself after that.
        assert not [each for each in status["problems"] if "addresses short" in each], "the pool is still short"
        assert all(eni["Attachment"]["DeleteOnTermination"] for eni in enis), "an ENI would outlive the instance"
        return True

    say(f"waiting for {node.name} to settle")
    _expect(workload.ledger, agrees, f"{node.name} to agree with EC2")
    check_no_traceback(node, ledger)


def check_no_traceback(node, ledger):
    journal = node.journal("vpcnet-agent")
    if "Traceback" in journal:
        ledger.breach(f"{node.name} logged: {journal[journal.index('Traceback') :][:4000]}")


def check_audit(workload):
    if not workload.has_its_settings:
        done = workload.play("site", args=["--tags=pool"], may_fail=True)
        # The settings are stored first, and the play then rightly fails for a pool that is asked for and refused.
        if not done.ok and f"pool {BARRED}: cannot create an ENI" not in done.output:
            workload.ledger.breach(f"{workload.node.name} does not take its settings: {done.output[-3000:]}")
    with tempfile.TemporaryDirectory() as reports:
        waivers = [each | {"until": "2999-01-01"} for each in _staged_findings(workload)]
        done = workload.play(
            "audit", vars={"vpcnet_audit_dir": reports, "vpcnet_audit_waivers": waivers}, may_fail=True
        )
    if not done.ok:
        workload.ledger.breach(f"the audit of {workload.node.name} is not clean: {done.output[-3000:]}")


def _staged_findings(workload):
    """What the node rightly remembers of the faults, and what containers keep of earlier settings."""
    node = workload.node
    if workload.was_refused:
        yield {"rule": "starts_refused"}
    if BARRED in workload.pool_options:
        yield {"rule": "pool_hindered", "pool": BARRED}
    yield from ({"rule": "pool_hindered", "subject": cause} for cause in workload.staged_problems)
    had = [{"ipv6" if ":" in each else "ipv4" for each in own} for own in workload.ledger.live(node.name).values()]
    if any(families != set(workload.settings.get("ip_families", ["ipv4"])) for families in had):
        yield {"rule": "ip_family_drift"}
    subnets = workload.settings.get("subnets") or [node.subnet_id]
    if workload.entries and node.subnet_id not in subnets:
        yield {"rule": "reserved_address_unusable"}
    for eni in (each for each in node.enis()[1:] if pool_of(each) == DEFAULT):
        if eni["SubnetId"] not in subnets and workload.ledger.has_holder_in(node.name, blocks_of(eni)):
            yield {"rule": "eni_misplaced", "subject": eni["NetworkInterfaceId"]}


def drain(workload):
    workload.stop(list(workload.ledger.live(workload.node.name)))
    done = workload.node.run(f"vpcnet drain --wait --timeout {PATIENCE}")
    if done.returncode:
        workload.ledger.breach(f"{workload.node.name} did not drain: {done.stderr}")


def check_nothing_is_left(lab, ledger):
    primaries = {node.eni_id: [] for node in lab.nodes}

    def is_empty():
        enis = lab.ec2.describe_network_interfaces()["NetworkInterfaces"]
        found = {eni["NetworkInterfaceId"]: blocks_of(eni) for eni in enis if eni["Description"] != THIEF}
        assert found == primaries, f"EC2 has {found}"
        return True

    _expect(ledger, is_empty, "every address and ENI to go back")


def _expect(ledger, condition, what):
    try:
        wait_until(condition, PATIENCE, 1, what)
    except AssertionError as error:
        ledger.breach(str(error))
