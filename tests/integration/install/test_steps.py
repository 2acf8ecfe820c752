"""The roles as an Ansible user reads and steers them: named steps, tags, and each role's own removal."""

import pytest

pytestmark = pytest.mark.extended

SITE = "vpcnet.cni.site"
ROLES = ["runtime", "host", "agent", "pool", "tuning", "cni"]


@pytest.fixture(scope="module")
def installed(boot_shared):
    return boot_shared(warm_ip_target=None, cooldown=None)


def steps(tasks):
    """Those of the roles, as role and name. Ansible's own check of a role's variables always runs, and is left out."""
    named = (task.name.removeprefix("vpcnet.cni.").partition(" : ") for task in tasks)
    return [(role, name) for role, _colon, name in named if name and not name.startswith("Validating")]


def removal(role):
    return [{"ansible.builtin.import_role": {"name": f"vpcnet.cni.{role}", "tasks_from": "remove"}}]


@pytest.mark.parametrize("variables", [{}, {"vpcnet_serial": 1, "vpcnet_verify": True}])
def test_a_healthy_run_shows_each_step_once_and_skips_nothing(installed, variables):
    play = installed.play(SITE, vars=variables)
    assert {task.status for task in play.tasks} == {"ok"}
    assert "skipping: [" not in play.output
    shown = steps(play.tasks)
    assert len(shown) == len(set(shown))
    assert list(dict.fromkeys(role for role, name in shown)) == ROLES


def test_a_healthy_audit_skips_nothing(lab, installed):
    play = installed.play("vpcnet.cni.audit", vars={"vpcnet_audit_dir": f"{lab.directory}/report"})
    assert {task.status for task in play.tasks} == {"ok"}


@pytest.mark.parametrize(
    ("damage", "mended_by"),
    [
        ("rm /etc/systemd/system/multi-user.target.wants/vpcnet-agent.service", "Install the agent's units"),
        ("rm /opt/cni/bin/vpcnet", "Install the vpcnet command and the CNI plugins"),
        ("systemctl stop vpcnet-agent.service", "Start the agent"),
    ],
)
def test_the_output_names_the_one_step_that_changed(installed, damage, mended_by):
    installed.sh(damage)
    ((_role, name),) = steps(installed.play(SITE).changed)
    assert name.startswith(mended_by)


@pytest.mark.parametrize("tag", ROLES)
def test_a_tag_runs_its_role_and_the_code_that_the_role_needs(installed, tag):
    roles = {role for role, name in steps(installed.play(SITE, args=["--tags", tag]).tasks)}
    assert roles == ({tag} if tag == "host" else {tag, "runtime"})


def test_the_tag_pool_changes_the_pool_alone_and_skipping_it_changes_the_rest(boot):
    node = boot(warm_ip_target=2)
    variables = {"vpcnet_warm_ip_target": 6, "vpcnet_container_tuning": {"mtu": 1400}}
    assert [role for role, name in steps(node.play(SITE, vars=variables, args=["--tags", "pool"]).changed)] == ["pool"]
    assert node.status()["counts"]["ready"] == 6
    rest = node.play(SITE, vars={**variables, "vpcnet_warm_ip_target": 1}, args=["--skip-tags", "pool"])
    assert [role for role, name in steps(rest.changed)] == ["cni"]
    assert node.status()["counts"]["ready"] == 6


def test_the_tag_host_reaches_the_package(node):
    node.offer_packages()
    node.sh("dpkg --purge nftables")
    node.play(SITE, args=["--tags", "host"])
    assert (node.exists("/usr/sbin/nft"), node.exists("/opt/vpcnet")) == (True, False)


def test_removal_tasks_install_nothing_on_a_bare_node(node):
    assert node.play([task for role in ROLES for task in removal(role)]).changed == []
    assert not node.exists("/opt/vpcnet")


@pytest.mark.parametrize(
    ("role", "cause"),
    [("runtime", "agent is still installed"), ("host", "agent is still installed"), ("agent", "not yet taken back")],
)
def test_a_role_is_not_removed_from_under_one_that_needs_it(installed, role, cause):
    play = installed.play(removal(role), may_fail=True)
    assert (play.changed, cause in play.failed[0].result["msg"]) == ([], True)
    assert installed.sh("systemctl is-active vpcnet-agent") == "active"
