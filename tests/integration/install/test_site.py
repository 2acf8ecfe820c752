"""The playbook site: what it refuses, what it leaves alone, and what it mends."""

import pytest
from integration.settling import settle

SITE = "vpcnet.cni.site"
OLD_NETWORK = {"cniVersion": "0.4.0", "name": "old", "plugins": [{"type": "calico"}]}


def files(node):
    """Every file where the roles write, with the time of its last change."""
    return node.sh("find /etc /opt /usr/local /var/lib/vpcnet -printf '%p %C@\\n' 2>/dev/null | sort")


def installed_files(node):
    return [line for line in files(node).splitlines() if not line.startswith("/var/lib/vpcnet")]


def agent_pid(node):
    return int(node.sh("systemctl show --value -p MainPID vpcnet-agent.service"))


@pytest.fixture(scope="module")
def bare(lab):
    return lab.launch()


@pytest.fixture(scope="module")
def converged(lab):
    """Reached through sshd, as a user who is not root."""
    node = lab.launch(ssh=True)
    node.play(SITE)
    return node


def refusal(node, **options):
    before = files(node)
    play = node.play(SITE, may_fail=True, **options)
    assert "Traceback" not in play.output
    assert (play.changed, files(node), node.calls()) == ([], before, {})
    (failure,) = play.failed
    return failure.result["msg"]


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"vpcnet_warm_ip_target": -1}, "warm_ip_target is negative"),
        ({"vpcnet_allow_restart": "perhaps"}, "vpcnet_allow_restart"),
        ({"vpcnet_container_tuning": {"sysctl": {"kernel.panic": 1}}}, "kernel.panic"),
    ],
)
@pytest.mark.extended
def test_a_bad_setting_is_refused_before_any_change(bare, variables, words):
    assert words in refusal(bare, vars=variables)


def test_a_host_that_is_not_on_ec2_is_refused(lab, node):
    address = lab.sh("echo $AWS_EC2_METADATA_SERVICE_ENDPOINT").split("/")[2].partition(":")[0]
    node.sh(["ip", "route", "add", "unreachable", address])
    assert "not an EC2 instance" in refusal(node)


@pytest.mark.extended
def test_a_node_without_credentials_is_refused_unless_the_controller_refills(launch):
    node = launch(credentials=False)
    assert "attach an instance profile" in refusal(node)
    node.play(SITE, check=True, vars={"vpcnet_refill": "controller", "vpcnet_minimum_ip_target": 2})


def test_a_node_that_runs_aws_node_is_refused(node):
    node.sh("cp /bin/sleep /usr/local/bin/aws-k8s-agent && systemd-run /usr/local/bin/aws-k8s-agent infinity")
    assert "aws-node" in refusal(node)


def test_another_cluster_network_is_refused(node):
    node.put("/etc/cni/net.d/05-old.conflist", OLD_NETWORK)
    message = refusal(node)
    assert "05-old.conflist" in message
    assert "vpcnet_take_over" in message


@pytest.mark.extended
def test_check_mode_on_a_bare_node_shows_what_would_change_and_warns_of_an_unknown_variable(bare):
    before = files(bare)
    play = bare.play(SITE, check=True, diff=True, vars={"vpcnet_warm_ip_target": 7, "vpcnet_team": "web"})
    for shown in ("+WatchdogSec=60", "10-vpcnet.conflist", "warm_ip_target", "vpcnet_team is not a variable"):
        assert shown in play.output
    assert (files(bare), bare.lab.writes(bare)) == (before, {})


def test_over_ssh_with_become_containers_get_traffic(lab, converged):
    assert lab.sh(["ansible", converged.name, "-a", "id -un"]).endswith("admin")
    container = converged.podman_run()
    assert container.ping("10.0.0.1")


@pytest.mark.parametrize("check", [False, True])
@pytest.mark.extended
def test_a_second_run_changes_nothing(lab, converged, check):
    settle(converged)
    before = (installed_files(converged), agent_pid(converged), lab.writes(converged))
    assert converged.play(SITE, check=check, diff=True).changed == []
    assert (installed_files(converged), agent_pid(converged), lab.writes(converged)) == before


@pytest.mark.extended
def test_damaged_files_and_a_stopped_agent_are_mended(converged):
    converged.sh("systemctl disable --now vpcnet-agent.socket vpcnet-agent.service")
    converged.sh("rm /opt/cni/bin/vpcnet /opt/vpcnet/lib/boto3/session.py")
    converged.play(SITE)
    assert converged.exists("/opt/vpcnet/lib/boto3/session.py")
    assert converged.sh("systemctl is-enabled vpcnet-agent.socket vpcnet-agent.service").split() == ["enabled"] * 2
    assert converged.add().ping("10.0.0.1")


@pytest.mark.extended
def test_the_agents_environment_reaches_it_as_typed_and_is_never_shown(converged):
    secret = "http://me:pa$$ \"wo\\rd'%n@proxy"
    role = [{"hosts": "vpcnet", "become": True, "gather_facts": False, "roles": ["vpcnet.cni.agent"]}]
    play = converged.play(role, diff=True, args=["-vvv"], vars={"vpcnet_agent_environment": {"FTP_PROXY": secret}})
    assert f"FTP_PROXY={secret}" in converged.read(f"/proc/{agent_pid(converged)}/environ").split("\0")
    assert "pa$$" not in play.output
    assert converged.sh("stat -c %a /etc/vpcnet/agent.env /run/vpcnet/agent.sock").split() == ["600", "600"]
    converged.play(role)
