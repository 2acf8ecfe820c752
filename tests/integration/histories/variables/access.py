"""Who calls EC2, where and as whom, and where the libraries come from."""

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from integration.histories import relay
from integration.histories.table import variable
from vpclab import layout

_KEYS = ("access_key", "secret_key")


def _is_relayed(step):
    return step["endpoint_url"] and step["refill"] != "controller"


def _controller_can_fill(step):
    """With enough for all of a step's containers."""
    if step["refill"] == "node":
        return True
    is_fixed = step["minimum_ip_target"] and step["policy"] != "auto"
    return is_fixed and step.has_ipv4 and not step.is_prefixed and not step.has_residents


@variable("refill", "controller", "node", needs=_controller_can_fill)
def _(scene, value):
    """Since the play, containers have started."""
    if value == "controller":
        assert not scene.calls(scene.node.name, scene.after_play)
    else:
        assert scene.calls(scene.node.name, scene.before_play)


@variable(
    "instance_id",
    "<this instance>",
    why_one_value="The controller refuses any other instance.",
    needs=lambda step: step["refill"] == "controller",
    shows=lambda step: step["instance_id"],
)
def _(scene, value):
    """The inventory has no other variable that names the instance."""
    assert any(value in str(call["params"]) for call in scene.calls("controller", scene.before_play))
    assert scene.held


@variable(
    "region",
    layout.REGION,
    why_one_value="The instance is in no other.",
    shows=lambda step: step["refill"] != "controller",
)
def _(scene, _value):
    assert {call["region"] for call in scene.calls(scene.node.name, scene.before_play)} == {layout.REGION}


@variable("endpoint_url", *relay.URLS, shows=lambda step: step["refill"] != "controller")
def _(scene, value):
    calls = scene.calls(scene.node.name, scene.after_play)
    assert not value or value in {call["url"] for call in scene.relayed_from_node}
    assert [call["url"] for call in scene.relayed_since_play] == [value] * len(calls) * bool(value)


@variable("profile", *relay.PROFILES, shows=lambda step: _is_relayed(step) and step["profile"])
def _(scene, value):
    assert relay.PROFILES[value] in {call["key"] for call in scene.relayed_from_node}
    assert {call["key"] for call in scene.relayed_since_play} <= {relay.PROFILES[value]}


def _signed_by_the_play(scene):
    calls = [call for call in scene.relayed_from_node if call["key"] == scene.step["access_key"]]
    assert calls
    return calls


def _is_not_stored(scene, secret):
    assert not scene.node.run(["grep", "-rlsF", secret, "/etc/vpcnet", "/var/lib/vpcnet", "/run/vpcnet"]).stdout


def _has_keys(step):
    return step["access_key"] and step["secret_key"] and step.lacks("profile")


def _shows_keys(step):
    return _is_relayed(step) and _has_keys(step)


@variable("access_key", "FIRSTKEYOFTHEPLAY", "SECONDKEYOFTHEPLAY", needs=_has_keys, shows=_shows_keys)
def _(scene, value):
    _signed_by_the_play(scene)
    assert value not in {call["key"] for call in scene.relayed_since_play}
    _is_not_stored(scene, value)


@variable("secret_key", "first-secret-of-the-play", "second-secret-of-the-play", needs=_has_keys, shows=_shows_keys)
def _(scene, value):
    call = _signed_by_the_play(scene)[0]
    authorization = call["headers"]["Authorization"]
    signed = {
        name: text
        for name, text in call["headers"].items()
        if f"{name.lower()}" in authorization.replace("=", ";").replace(",", ";").split(";")
    }
    request = AWSRequest("POST", f"{call['url']}/", signed, call["body"])
    request.context["timestamp"] = signed["X-Amz-Date"]
    signer = SigV4Auth(Credentials(call["key"], value), "ec2", layout.REGION)
    assert signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request) in authorization
    _is_not_stored(scene, value)


@variable("session_token", "first-token-of-the-play", "second-token-of-the-play", needs=_has_keys, shows=_shows_keys)
def _(scene, value):
    assert {call["headers"].get("X-Amz-Security-Token") for call in _signed_by_the_play(scene)} == {value}
    if value:
        _is_not_stored(scene, value)


def _has_fetched_wheels(scene, _value):
    """A first play with one of these variables has an empty cache and no other source."""
    assert any((scene.folder / "cache").rglob("boto3-*.whl"))
    assert scene.node.exists("/opt/vpcnet/current/lib/boto3")


variable(
    "wheel_dir",
    *(f"<controller's folder>/{name}-wheels" for name in ("first", "second")),
    moment="rest",
    shows=lambda step: step.is_first,
)(_has_fetched_wheels)
variable(
    "wheel_index_url",
    *(f"file://<controller's folder>/{name}-index" for name in ("first", "second")),
    moment="rest",
    shows=lambda step: step.is_first and step.lacks("wheel_dir"),
)(_has_fetched_wheels)
