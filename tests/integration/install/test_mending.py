"""Whatever happens to the files that a node runs, site mends them."""

import pytest
from integration.nodes import containers_keep_starting, running

pytestmark = pytest.mark.extended

SITE = "vpcnet.cni.site"
VARIABLES = {
    "vpcnet_warm_ip_target": 2,
    "vpcnet_cooldown": 0,
    "vpcnet_chained_plugins": [{"type": "vpcnet-tuning", "sysctl": {"net.core.somaxconn": "777"}}],
    "vpcnet_tuning_allowlist": ["net.core.somaxconn"],
    "vpcnet_host_tuning": {"enis": {"txqlen": 2000}},
}
UNITS = "/etc/systemd/system"
DAMAGE = {
    "byte code": "truncate -s 100 /opt/vpcnet/current/core/vpcnet_core/agent/__pycache__/daemon.*.pyc",
    "libraries": "cd /opt/vpcnet/lib; truncate -s 5000 re2/*.so botocore/__pycache__/session.*.pyc",
    "launchers and units": (
        "truncate -s 20 /opt/cni/bin/vpcnet /etc/cni/net.d/10-vpcnet.conflist /etc/vpcnet/tuning.json;"
        "chmod -x /opt/cni/bin/vpcnet-tuning; ln -sf /nowhere /usr/local/bin/vpcnet; rm /opt/vpcnet/lib;"
        f"cd {UNITS}; truncate -s 0 vpcnet-agent.service; truncate -s 9 vpcnet-tune.service;"
        "ln -sf /dev/null vpcnet-agent.socket; systemctl daemon-reload"
    ),
}


@pytest.fixture(scope="module")
def installed(lab):
    node = lab.launch()
    node.play(SITE, vars=VARIABLES)
    return node


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_one_run_mends_a_damaged_node(lab, installed, damage):
    resident = installed.add()
    installed.sh(["sh", "-ec", damage])
    installed.sh("systemctl kill --signal KILL --kill-who main vpcnet-agent")

    play = installed.play(SITE, vars=VARIABLES)
    assert play.changed
    assert "is not vpcnet's own file" not in play.output
    assert installed.sh("systemctl is-active vpcnet-agent.socket vpcnet-agent vpcnet-tune").split() == ["active"] * 3
    started = installed.add_many(4)  # more than are warm, so the agent has to call EC2
    assert started[-1].sh("sysctl -n net.core.somaxconn") == "777"
    assert started[-1].ping(resident)
    assert installed.sh("find /etc /opt /usr/local -name '*.vpcnet-saved'") == ""
    installed.stop(resident, *started)


def test_calls_wait_for_a_new_socket_while_the_old_agent_is_slow_to_stop(installed):
    slow = "/run/systemd/system/vpcnet-agent.service.d/slow.conf"
    installed.put(slow, "[Service]\nExecStopPost=/bin/sleep 6\n")
    installed.sh("systemctl daemon-reload; rm /run/docker/plugins/vpcnet.sock")
    try:
        with containers_keep_starting(installed):
            installed.play(SITE, vars=VARIABLES, args=["--tags=agent"])
    finally:
        installed.sh(f"rm {slow}; systemctl daemon-reload")
    assert installed.exists("/run/docker/plugins/vpcnet.sock")
    assert not installed.exists("/run/vpcnet/socket-away")


def test_the_socket_is_opened_anew_while_calls_keep_coming(installed):
    knock = """
import contextlib, socket, time
print("knocking", flush=True)
while True:
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as client:
        client.connect("/run/vpcnet/agent.sock")
    time.sleep(0.02)
"""
    installed.sh("rm /run/docker/plugins/vpcnet.sock")
    with running(installed, ["python3", "-c", knock]):
        installed.play(SITE, vars=VARIABLES, args=["--tags=agent"])
    assert installed.exists("/run/docker/plugins/vpcnet.sock")
    installed.add().stop()
