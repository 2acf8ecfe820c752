"""Two plays that change one node take turns."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from vpclab.testing import wait_until

SITE, REMOVE = "vpcnet.cni.site", "vpcnet.cni.remove"
PARTS = ("/etc/cni/net.d/10-vpcnet.conflist", "/etc/systemd/system/vpcnet-agent.service", "/opt/vpcnet")


def installed(node):
    """True or false, and never half."""
    (whole,) = {node.exists(path) for path in PARTS}
    return whole


def calls_hang(node):
    return any(call["outcome"] == "pending" for call in node.lab.call_log(node))


def role(name):
    return {"ansible.builtin.include_role": {"name": f"vpcnet.cni.{name}"}}


@pytest.mark.extended
def test_remove_waits_for_a_site_that_is_under_way(node):
    node.fault("hang", action="AssignPrivateIpAddresses")
    with ThreadPoolExecutor() as threads:
        site = threads.submit(node.play, SITE)
        wait_until(lambda: calls_hang(node) or site.done(), timeout=300)
        removal = threads.submit(node.play, REMOVE)
        wait_until(lambda: "vpcnet.cni._remove" in node.journal() or removal.done(), timeout=300)
        node.lab.clear_faults()
    assert (site.result().ok, removal.result().ok, installed(node)) == (True, True, False)
    assert (node.sh("find /run -name '*vpcnet*'"), len(node.enis())) == ("", 1)


@pytest.mark.extended
def test_site_waits_for_a_remove_that_is_under_way(boot):
    node = boot()
    with ThreadPoolExecutor() as threads:
        removal = threads.submit(node.play, REMOVE, may_fail=True)
        wait_until(lambda: not node.exists(PARTS[0]), timeout=300)
        node.play(SITE)
    assert (removal.result().ok, installed(node)) == (True, True)
    assert node.add().ping("10.0.0.1")


@pytest.mark.extended
def test_a_play_that_cannot_wait_names_the_other_and_a_killed_play_frees_the_node(lab, boot):
    node = boot(warm_ip_target=1)
    node.fault("hang", action="AssignPrivateIpAddresses")
    with lab.popen(["ansible-playbook", SITE, f"--limit={node.name}", "-e", "vpcnet_warm_ip_target=4"]) as site:
        try:
            wait_until(lambda: calls_hang(node), timeout=300)
            refused = node.play(REMOVE, vars={"vpcnet_wait_timeout": 1}, may_fail=True)
        finally:
            site.kill()
    lab.clear_faults()
    assert (refused.changed, "vpcnet.cni.site, run by root" in refused.failed[0].result["msg"]) == ([], True)
    node.play(REMOVE)
    assert not installed(node)


@pytest.mark.extended
def test_a_users_play_goes_on_after_a_reboot_and_stops_after_another_play(lab, node):
    def pause(name):
        script = f"touch {lab.directory}/{name}; until test -e {lab.directory}/{name}.go; do sleep 0.2; done"
        return {"ansible.builtin.shell": script, "delegate_to": "localhost"}

    def while_paused(name, act):
        try:
            wait_until(lambda: lab.succeeds(["test", "-e", f"{lab.directory}/{name}"]) or own.done(), timeout=300)
            act()
        finally:
            lab.sh(["touch", f"{lab.directory}/{name}.go"])

    tasks = [role("host"), pause("first"), role("agent"), role("pool"), pause("second"), role("cni")]
    with ThreadPoolExecutor() as threads:
        own = threads.submit(node.play, tasks, may_fail=True)
        while_paused("first", node.reboot)
        while_paused("second", lambda: node.play(REMOVE))
    (failure,) = own.result().failed
    assert ("has changed this node since" in failure.result["msg"], installed(node)) == (True, False)
