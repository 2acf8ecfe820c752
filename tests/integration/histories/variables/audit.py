"""The audit's variables leave nothing on a node. They show in the audit that follows each `site`."""

from integration.histories import relay
from integration.histories.promises import VERDICT
from integration.histories.table import variable

_SEVERITIES = ("info", "warning", "error", "never")


def _has_advice(step):
    """A short cooldown is a finding of the severity `info`."""
    return step["cooldown"] is not None


def _has_rule(finding):
    return finding["rule"] == "cooldown_short"


@variable("audit_dir", "reports/tonight", "<controller's folder>/reports")
def _(scene, _value):
    assert [node["name"] for node in scene.report["nodes"]] == [scene.node.name]


@variable("audit_fail_on", "info", "never", shows=lambda step: _has_advice(step) and step.lacks("audit_waivers"))
def _(scene, value):
    failing = _SEVERITIES[_SEVERITIES.index(value or "warning") :]
    has_failed = any(VERDICT in task.name for task in scene.play.failed)
    assert has_failed == any(finding["severity"] in failing for finding in scene.report["findings"])


@variable(
    "audit_waivers",
    [{"rule": "cooldown_short", "until": "2999-01-01", "reason": "short jobs"}],
    [{"rule": "cooldown_short", "node": "elsewhere*", "until": "2999-01-01"}],
    shows=_has_advice,
)
def _(scene, value):
    (finding,) = filter(_has_rule, scene.report["findings"])
    assert bool(finding["waiver"]) == bool(value and "node" not in value[0])


@variable("audit_leases", False, True, shows=lambda step: step.has_residents)
def _(scene, value):
    listed = {lease["address"] for lease in scene.report["nodes"][0]["leases"] or ()}
    assert ({each.result.addresses[0] for each in scene.subject.residents} <= listed) == (value is not False)


@variable("audit_publish", True, False)
def _(scene, value):
    assert ("ansible_stats" in scene.play.result("Write the reports")) == bool(value)


@variable("audit_subnet_threshold", 1, 100)
def _(scene, value):
    subnets = scene.report["subnets"]
    assert {subnet["threshold"] for subnet in subnets} == {value or 90}
    is_low = any(finding["rule"] == "subnet_low" for finding in scene.report["findings"])
    assert is_low == any(subnet["used_percent"] >= (value or 90) for subnet in subnets)


@variable(
    "audit_endpoint_url", *relay.URLS, shows=lambda step: step["audit_endpoint_url"] not in (None, step["endpoint_url"])
)
def _(scene, value):
    assert value in {call["url"] for call in scene.relayed_from_controller}


@variable(
    "audit_profile",
    *relay.PROFILES,
    shows=lambda step: (
        step["audit_endpoint_url"]
        and step["audit_profile"] not in (None, step["profile"])
        and step.lacks("audit_role_arn")
    ),
)
def _(scene, value):
    assert relay.PROFILES[value] in {call["key"] for call in scene.relayed_from_controller}


@variable("audit_role_arn", *(f"arn:aws:iam::123456789012:role/{name}" for name in ("auditor", "reader")))
def _(scene, value):
    calls = [call for call in scene.calls("controller", scene.before_play) if call["action"] == "AssumeRole"]
    assert bool(calls) == bool(value)
    assert all(value in str(call["params"]) for call in calls)
