"""How a module's code gets to a node in real plays: from the installed release, if that is the controller's own."""

import json
import os
import re
import textwrap
from pathlib import Path

import pytest
from integration.settling import settle
from integration.tiers import first_of
from tools import iam, reference
from vpclab import layout

SITE = "vpcnet.cni.site"
NO_PIPELINING = {"ANSIBLE_PIPELINING": "false"}
# Their actions do all the work, and tests/integration/simulate and audit run them in plays.
ON_THE_CONTROLLER = {"audit_merge", "pool_simulate"}
NEED_NO_POOL = {
    "tuning": {"sysctl": {"net.ipv4.ip_default_ttl": 70}},
    "tuning_allowlist": {"state": "absent"},
    "cni_config": {"state": "absent", "filename": "70-none.conflist"},
    "node_audit": {"ec2": False},
}
NEED_A_POOL = {
    "pool_info": {},
    "warm_pool": {"warm_ip_target": 3, "cooldown": 0},
    "ip_lease": {"name": "dns"},
    "eni": {"name": "storage", "state": "absent"},
    "address_reservation": {"subnet_id": "subnet-0", "name": "db", "state": "absent", "region": layout.REGION},
    "eni_sweep": {"fleet": "default", "region": layout.REGION},
    "subnet_capacity_info": {"region": layout.REGION},
}
ROLES = [f"vpcnet.cni.{role}" for role in ("runtime", "host", "agent", "tuning")]


def tasks_of(modules, **keywords):
    return [{"name": name, f"vpcnet.cni.{name}": given, **keywords} for name, given in modules.items()]


def round_trips(node, playbook, **options):
    """The play, and for each task that reached the node, how often."""
    play = node.play(playbook, args=["-vvv", *options.pop("args", ())], **options)
    parts = re.split(r"^(?:TASK|RUNNING HANDLER) \[(.*)\] \**$", play.output, flags=re.M)[1:]
    counts = [
        (name.rpartition(" : ")[2], text.count("Using module file")) for name, text in zip(parts[::2], parts[1::2])
    ]
    return play, [(name, count) for name, count in counts if count]


def disk(node):
    """Every file and folder outside the system's own. A folder's own time changes with each temporary file in it."""
    listing = "find /etc /home /opt /root /srv /tmp /usr/local /var -type d -print -o -printf '%p %s %C@\\n'"
    return [line for line in node.sh(listing).splitlines() if not line.startswith(("/var/log/", "/var/lib/vpcnet/"))]


@pytest.fixture(scope="module")
def installed(boot_shared):
    return boot_shared()


VARIABLES = {"vpcnet_warm_ip_target": 3, "vpcnet_cooldown": 0}


def test_each_public_module_runs_from_the_installed_code_in_one_round_trip(boot):
    modules = NEED_NO_POOL | NEED_A_POOL
    assert modules.keys() | ON_THE_CONTROLLER == {name for name in reference.module_names() if name[0] != "_"}
    node = boot()
    node.set_policy(iam.statements("node") + iam.statements("audit"))
    play, trips = round_trips(node, tasks_of(modules))
    assert trips == [(name, 1) for name in modules]
    assert [task.name for task in play.changed] == ["tuning", "ip_lease"]


@pytest.mark.parametrize("env", first_of([{}, NO_PIPELINING]), ids=["pipelining", "no pipelining"])
def test_a_node_with_nothing_installed_is_sent_the_code_and_keeps_none_of_it(node, env):
    node.sh("mkdir -p /root/.ansible/tmp" if env else "true")  # Ansible's own
    before = disk(node)
    play, trips = round_trips(node, tasks_of(NEED_NO_POOL), env=env)
    assert trips == [(name, 2) for name in NEED_NO_POOL]
    assert node.sh("sysctl -n net.ipv4.ip_default_ttl") == "70"
    assert [each["rule"] for each in play.result("node_audit")["findings"]] == ["not_installed"]
    assert disk(node) == before


@pytest.mark.extended
def test_a_bare_node_is_tuned_checked_and_audited_by_a_controller_that_can_get_no_package(lab, node):
    """Both also have a pyroute2 of their own, which fails when it is imported."""
    folder = Path(lab.directory, "offline")
    folder.mkdir()
    broken = "raise SystemExit('another pyroute2 was imported')\n"
    (folder / "pyroute2.py").write_text(broken)
    node.put("/usr/lib/python3/dist-packages/pyroute2.py", broken)
    assert "another pyroute2" in node.run("python3 -c 'import pyroute2'").stderr
    env = {"XDG_CACHE_HOME": f"{folder}/cache", "PYTHONPATH": str(folder), "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": ""}
    variables = {"vpcnet_audit_dir": f"{folder}/report", "vpcnet_audit_fail_on": "never"}
    node.sh("ip link add spare type veth peer name other")

    node.play([{"vpcnet.cni.tuning": {"interface": "spare", "mtu": 1400}}], env=env)
    assert node.json("ip -json link show spare")[0]["mtu"] == 1400
    checked = node.play(SITE, vars=variables, env=env, check=True)
    assert not checked.result("Check the settings and the node").get("skipped")
    node.play("vpcnet.cni.audit", vars=variables, env=env)
    report = json.loads((folder / "report/audit.json").read_text())
    assert "not_installed" in [each["rule"] for each in report["findings"]]
    assert list(folder.rglob("*.whl")) == []


def test_check_mode_and_the_audit_leave_nothing_on_a_node(lab, node, installed):
    settle(installed)
    before = [disk(each) for each in (node, installed)]
    variables = {**VARIABLES, "vpcnet_audit_dir": f"{lab.directory}/report", "vpcnet_audit_fail_on": "never"}
    assert {task.host for task in lab.play(SITE, vars=variables, check=True).changed} == {node.name}
    lab.play("vpcnet.cni.audit", vars=variables)
    assert [disk(each) for each in (node, installed)] == before


@pytest.mark.extended
def test_a_module_runs_in_the_background_for_a_user_and_under_its_own_name(launch, installed):
    bare = launch(ssh=True)
    wanted = {"sysctl": {"net.ipv4.ip_default_ttl": 71}}
    tasks = [
        {"name": "as a user", "vpcnet.cni.tuning": wanted, "ignore_errors": True},
        {"name": "background", "vpcnet.cni.tuning": wanted, "async": 120, "poll": 1, "become": True},
        {
            "name": "misspelt",
            "vpcnet.cni.ip_lease": {"name": "a", "secret_key": "hush", "nme": 1},
            "ignore_errors": True,
        },
    ]
    play = bare.play(tasks)
    assert "become: true" in play.result("as a user")["msg"]
    assert (play.result("background")["changed"], bare.sh("sysctl -n net.ipv4.ip_default_ttl")) == (True, "71")
    assert "Unsupported parameters for (vpcnet.cni.ip_lease) module: nme." in play.result("misspelt")["msg"]
    assert "vpcnet_order" not in play.output + str(play.tasks)
    assert "hush" not in bare.journal() + str(play.tasks)
    polled = installed.play([{"vpcnet.cni.pool_info": None, "async": 120, "poll": 1}]).tasks[-1].result
    assert polled["instance_id"] == installed.instance_id


DAMAGE = {
    "source": "echo 'raise SystemExit(9)' >>$core/vpcnet_core/node/status.py",
    "byte code": "truncate -s 100 $core/vpcnet_modules/modules/__pycache__/pool_info.*.pyc",
    "stray module": "echo 'raise SystemExit(9)' >$core/sqlite3.py",
    "missing module": "rm -r $core/vpcnet_modules/modules",
    "manifest": "echo '{' >/opt/vpcnet/current/release.json",
    "another release": """sed -i 's/"core": "/&0/' /opt/vpcnet/current/release.json""",
}


@pytest.mark.extended
def test_code_that_is_damaged_or_another_releases_is_never_run_and_is_found(boot):
    node = boot()
    node.sh("cp -a /opt/vpcnet/current/. /root/sound")
    for name, damage in DAMAGE.items():
        node.sh(["sh", "-ec", f"core=/opt/vpcnet/current/core; {damage}"])
        assert node.call("pool_info")["instance_id"] == node.instance_id, name
        findings = node.call("node_audit", {"warm_ip_target": 3, "cooldown": 0, "ec2": False})["findings"]
        assert "agent_outdated" in [each["rule"] for each in findings], name
        node.sh("cd /opt/vpcnet/current && rm -r core && cp -a /root/sound/core /root/sound/release.json .")


def test_a_site_with_nothing_to_change_takes_two_round_trips_and_an_audit_one(lab, installed):
    play, trips = round_trips(installed, SITE, vars=VARIABLES)
    assert trips == [("Check the settings and the node", 1), ("Store the settings and fill the pool", 1)]
    assert play.result("Prove that")["outcome"] == "ready"
    assert play.changed == []
    variables = {**VARIABLES, "vpcnet_audit_dir": f"{lab.directory}/report"}
    assert round_trips(installed, "vpcnet.cni.audit", vars=variables)[1] == [("Audit the node", 1)]


@pytest.mark.extended
def test_the_steps_after_a_change_to_the_pool_look_at_the_node_again(installed):
    trips = round_trips(installed, SITE, vars={**VARIABLES, "vpcnet_warm_ip_target": 4})[1]
    assert ("Set the host's sysctls and link attributes", 1) in trips
    assert ("Prove that a container can start", 1) in trips


def test_a_site_that_changes_nothing_still_fails_at_the_proof_on_a_node_that_starts_no_container(installed):
    installed.sh("iptables -P FORWARD DROP")
    try:
        play = installed.play(SITE, vars=VARIABLES, may_fail=True)
    finally:
        installed.sh("iptables -P FORWARD ACCEPT")
    assert (play.changed, [task.name.rpartition(" : ")[2] for task in play.failed]) == (
        [],
        ["Prove that a container can start"],
    )


@pytest.mark.extended
def test_a_role_takes_one_round_trip_and_sees_what_the_users_tasks_did_before_it(installed):
    def role(name):
        return {"ansible.builtin.include_role": {"name": name}}

    trips = round_trips(installed, [{"hosts": "vpcnet", "gather_facts": False, "roles": ROLES[1:]}])[1]
    assert [count for _name, count in trips] == [1] * len(ROLES)  # the others bring the first in

    link = "/etc/systemd/system/multi-user.target.wants/vpcnet-agent.service"
    play = installed.play([role(ROLES[0]), {"name": "damage", "ansible.builtin.raw": f"rm {link}"}, role(ROLES[2])])
    assert [task.name.rpartition(" : ")[2][:25] for task in play.changed] == ["damage", "Install the agent's units"]


@pytest.mark.extended
def test_a_step_that_was_answered_for_still_keeps_its_records(boot):
    node = boot()
    records = "cat /etc/vpcnet/taken.json /etc/vpcnet/networks.json"
    networks = node.json("cat /etc/vpcnet/networks.json")
    node.sh("rm /etc/vpcnet/taken.json /etc/vpcnet/networks.json; mkdir /opt/vpcnet/releases/unused")
    node.play(SITE, vars=VARIABLES, args=["--tags=capacity"])
    assert not node.succeeds(records)
    assert node.play(SITE, vars=VARIABLES).changed == []
    of_each_step = {"/opt/cni/bin/vpcnet", "/etc/systemd/system/vpcnet-agent.service", *networks["networks"]}
    assert of_each_step <= node.json("cat /etc/vpcnet/taken.json")["files"].keys()
    assert (node.json("cat /etc/vpcnet/networks.json"), node.exists("/opt/vpcnet/releases/unused")) == (networks, False)


@pytest.mark.parametrize("tools", [layout.VENV_BIN, layout.BUILD / "oldest/bin"], ids=["usual", "oldest"])
@pytest.mark.extended
def test_a_roles_variables_may_be_omitted_or_come_from_the_vault(lab, boot, tmp_path, tools):
    node, env = boot(), {"PATH": f"{tools}:{os.environ['PATH']}"}
    (tmp_path / "password").write_text("sesame")
    unlock = f"--vault-password-file={tmp_path}/password"
    secret = lab.sh(["ansible-vault", "encrypt_string", unlock, "--name=SECRET", "kept safe"], env=env)
    (tmp_path / "vars.yml").write_text(f"""
vpcnet_metrics_textfile: "{{{{ omit }}}}"
vpcnet_agent_environment:
  LEFT_OUT: "{{{{ omit }}}}"
{textwrap.indent(secret, "  ")}
""")
    role = [{"ansible.builtin.import_role": {"name": "vpcnet.cni.agent", "rolespec_validate": False}}]
    node.play(role, args=[unlock, f"--extra-vars=@{tmp_path}/vars.yml"], env=env)
    assert node.read("/etc/vpcnet/agent.env") == 'SECRET="kept safe"\n'
