"""What must hold of every play, whatever its variables. Each function yields what does not."""

VERDICT = "Fail on the fleet's findings"
# Running containers keep what they started with, and so do the ENIs that they are on.
_OF_RESIDENTS = {
    "ip_family_drift",
    "container_mtu_drift",
    "container_drift",
    "eni_misplaced",
    "security_group_drift",
    "pool_removed",
    "wrong_pool",
}


def failures(play):
    """The audit's verdict is none, since the inventory chooses what fails it."""
    failed = [task for task in play.failed if VERDICT not in task.name]
    yield from (f"{task.host} failed at '{task.name}': {task.result.get('msg')}" for task in failed)
    if not play.ok and not play.failed:
        yield play.output


def mispredictions(check, play, node, step):
    """After an event the agent mends things too, and may be done before the play comes to them."""
    predicted, changed = ({task.name for task in each.changed if task.host == node.name} for each in (check, play))
    yield from (f"'{name}' changed, and check mode said it would not" for name in changed - predicted)
    if not step.events:
        yield from (f"check mode said that '{name}' would change, and it did not" for name in predicted - changed)


def audit_findings(scene):
    """But for advice, and for what the test itself has brought about."""
    expected = set(_OF_RESIDENTS if scene.step.has_residents else ())
    if scene.subject.has_refused:
        expected.add("starts_refused")
    if scene.step["audit_subnet_threshold"] or "<subnet small>" in (scene.step["subnets"] or ()):
        expected.add("subnet_low")
    for finding in scene.report["findings"]:
        if finding["severity"] != "info" and finding["rule"] not in expected:
            yield f"{finding['rule']}: {finding['message']}"
