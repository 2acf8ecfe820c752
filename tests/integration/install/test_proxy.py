"""Every call to EC2 from a node goes by the agent's proxy, and none to the metadata service does."""

import re
from pathlib import Path

import pytest
import yaml
from integration.settling import settle
from vpclab import layout
from vpclab.testing import wait_until

SITE = "vpcnet.cni.site"
PROXY = "http://127.0.0.1:3128"
LOG = "/srv/proxy.log"
MANUAL = Path(__file__).parents[3] / "docs/how-to/restricted-networks.md"


def start_proxy(node):
    node.put("/srv/proxy.py", Path(__file__).with_name("proxy.py").read_text())
    node.put(LOG, "")
    node.sh(["systemd-run", "python3", "/srv/proxy.py", layout.EC2_ADDRESS, LOG])
    wait_until(lambda: node.sh("ss -Hltn sport 3128"))


def recipe():
    """The manual's variables. The lab's EC2 speaks plain HTTP."""
    (block,) = (text for text in re.findall(r"(?s)```yaml\n(.*?)```", MANUAL.read_text()) if "PROXY" in text)
    return yaml.safe_load(block.replace("HTTPS_", "HTTP_").replace("http://proxy.internal:3128", PROXY))


@pytest.mark.extended
def test_with_the_manuals_recipe_plays_commands_and_the_agent_call_ec2_by_the_proxy_alone(node):
    start_proxy(node)
    variables = {**recipe(), "vpcnet_warm_ip_target": 2, "vpcnet_cooldown": 0}
    node.play(SITE, vars=variables)
    node.stop(*node.add_many(5))  # more than the play has brought
    settle(node)
    writes = node.lab.writes(node)
    assert (node.play(SITE, vars=variables).changed, node.lab.writes(node)) == ([], writes)
    node.sh("vpcnet doctor && vpcnet drain && vpcnet undrain")
    node.play("vpcnet.cni.remove")  # with no variable
    assert node.read(LOG).split() == [layout.EC2_ADDRESS] * node.calls().total()


@pytest.mark.extended
@pytest.mark.parametrize(
    "environment", [{"http_proxy": PROXY, "no_proxy": "localhost"}, {"HTTP_PROXY": PROXY, "NO_PROXY": ".internal"}]
)
def test_the_agent_refills_although_no_proxy_lacks_the_metadata_service(boot, environment):
    node = boot(warm_ip_target=1)
    start_proxy(node)
    node.play(SITE, vars={"vpcnet_agent_environment": environment, "vpcnet_warm_ip_target": 1})
    node.add_many(3)
    assert set(node.read(LOG).split()) == {layout.EC2_ADDRESS}


@pytest.mark.extended
def test_the_operators_own_exemptions_are_kept(boot):
    node = boot(warm_ip_target=1)
    start_proxy(node)
    environment = {"http_proxy": PROXY, "NO_PROXY": f".internal, {layout.EC2_ADDRESS}"}
    node.play(SITE, vars={"vpcnet_agent_environment": environment, "vpcnet_warm_ip_target": 1})
    node.add_many(3)
    assert node.read(LOG) == ""


@pytest.mark.extended
def test_site_fails_while_only_the_play_can_call_ec2(boot):
    node = boot(warm_ip_target=None, cooldown=None)
    drop_in = "/etc/systemd/system/vpcnet-agent.service.d/proxy.conf"
    node.put(drop_in, f"[Service]\nEnvironment=HTTP_PROXY={PROXY}\n")
    node.sh("systemctl daemon-reload && systemctl restart vpcnet-agent")
    for variables in ({}, {"vpcnet_prove_start": False}):
        play = node.play(SITE, vars=variables, may_fail=True)
        assert ["the agent cannot call EC2" in task.result["msg"] for task in play.failed] == [True]
    start_proxy(node)
    assert node.play(SITE).changed == []
