"""A misspelt variable, or a pattern that matches no host, fails every playbook and role before it changes anything."""

import pytest
from integration.tiers import first_of

ON_NODES = ["site", "remove", "drain", "undrain", "verify", "image", "selftest", "takeover", "handback", "audit"]
ON_THE_CONTROLLER = ["sweep", "audit_merge", "fetch_wheels"]
ROLES = ["runtime", "host", "agent", "pool", "tuning", "cni"]


@pytest.fixture(scope="module")
def bare(lab):
    return lab.launch()


def said(play):
    return " ".join(play.output.split())


def inventory_with(lab, folder, group, text):
    """The arguments for a further inventory, which only adds a group's variables."""
    (folder / "group_vars").mkdir()
    (folder / f"group_vars/{group}.yml").write_text(text)
    (folder / "hosts").write_text("[vpcnet]\n")
    return ["-i", lab.sh("echo $ANSIBLE_INVENTORY"), "-i", folder / "hosts"]


@pytest.mark.parametrize("playbook", first_of(ON_NODES + ON_THE_CONTROLLER))
def test_a_misspelt_variable_fails_every_playbook(lab, bare, tmp_path, playbook):
    group = "vpcnet" if playbook in ON_NODES else "all"
    inventory = inventory_with(lab, tmp_path, group, "vpcnet_security_group: [sg-0123456789abcdef0]\n")
    variables = {"vpcnet_fleet": "default", "vpcnet_audit_dir": f"{lab.directory}/report"}
    play = lab.play(f"vpcnet.cni.{playbook}", vars=variables, args=inventory, may_fail=True)
    assert (play.ok, play.changed, bare.exists("/opt/vpcnet"), lab.writes()) == (False, [], False, {})
    assert "Did you mean vpcnet_security_groups?" in said(play)


@pytest.mark.extended
def test_a_role_alone_refuses_a_misspelt_name_prefix_or_key_and_a_users_own_variable_passes(bare):
    def attempt(role, variables, tasks_from="main"):
        task = {"ansible.builtin.include_role": {"name": f"vpcnet.cni.{role}", "tasks_from": tasks_from}}
        rescue = [{"ansible.builtin.meta": "noop"}]
        return {"block": [task], "rescue": rescue, "vars": variables}

    mistakes = [
        *(attempt(role, {"vpnet_cooldown": 5}) for role in ROLES),
        *(attempt(role, {"vpcnet_froce": True}, "remove") for role in ROLES),
        attempt("agent", {"vpcnet_agent_environment": {"HTTPS_PORXY": "http://10.0.0.1:3128"}}),
        attempt("cni", {"vpcnet_chained_plugins": [{"type": "portmap", "capabilites": {"portMappings": True}}]}),
    ]
    play = bare.play(mistakes, may_fail=True)
    assert ["Did you mean" in task.result["msg"] for task in play.failed] == [True] * len(mistakes)
    assert (play.changed, bare.exists("/opt/vpcnet")) == ([], False)
    bare.play("vpcnet.cni.site", vars={"vpcnet_team": "web"}, check=True)


@pytest.mark.parametrize("playbook", first_of(ON_NODES + ON_THE_CONTROLLER))
def test_no_host_within_a_limit_is_an_error(bare, playbook):
    play = bare.play(f"vpcnet.cni.{playbook}", vars={"vpcnet_hosts": "nobody"}, may_fail=True)
    pattern = "nobody" if playbook in ON_NODES else "localhost"
    assert (play.ok, f"No host matches '{pattern}'" in said(play)) == (False, True)


@pytest.mark.extended
@pytest.mark.parametrize(
    "arguments",
    [
        ["-e", "vpcnet_hosts=nobody"],
        ["-i", "one,other", "-e", "vpcnet_hosts=one", "--limit", "other"],
        ["-i", "/dev/null", "--limit", "node1"],
    ],
)
def test_no_host_is_an_error_however_it_comes_about(lab, arguments):
    play = lab.play("vpcnet.cni.site", args=arguments, may_fail=True)
    assert (play.ok, "No host matches" in said(play)) == (False, True)


@pytest.mark.extended
def test_a_limit_may_leave_our_plays_out_of_a_larger_playbook(lab):
    own = {"hosts": "other", "gather_facts": False, "tasks": [{"name": "mine", "ansible.builtin.debug": {}}]}
    play = lab.play(
        [{"import_playbook": "vpcnet.cni.site"}, own], limit="other", args=["-i", "one,other", "-e", "vpcnet_hosts=one"]
    )
    assert [(task.host, task.name) for task in play.tasks] == [("other", "mine")]
