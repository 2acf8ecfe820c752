"""Each pool has a network of its own name, which is nobody's default and never leads to another pool."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from unit.install.test_cni_files import A, B, disk, run  # noqa: F401
from unit.install.test_former_folder import names_in, node  # noqa: F401
from unit.strategies import IDENTIFIERS, seeded

from ansible_collections.vpcnet.cni.plugins.module_utils._core.changes import Change
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput, NotReady, VpcnetError
from ansible_collections.vpcnet.cni.plugins.module_utils._core.install import operations
from ansible_collections.vpcnet.cni.plugins.module_utils._core.install.cni import declared, directory, refusal, removal
from ansible_collections.vpcnet.cni.plugins.module_utils._core.install.runtimes import containerd, nomad, podman
from ansible_collections.vpcnet.cni.plugins.module_utils._core.install.runtimes import removal as from_runtimes
from ansible_collections.vpcnet.cni.plugins.module_utils._core.node import networks
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.settings import parse
from ansible_collections.vpcnet.cni.plugins.module_utils._core.runtimes.docker import networks as docker
from ansible_collections.vpcnet.cni.plugins.module_utils._core.tuning.apply import allowlist_file

POOLS = {"payments": {"tuning": {"mtu": 1400}}}
SETTINGS = parse({"pools": POOLS})
OURS, OF_PAYMENTS = "10-vpcnet.conflist", "zzz-vpcnet-pool-payments.conflist"


@pytest.fixture
def busy(monkeypatch):
    """The networks that have a container."""
    names = set()
    monkeypatch.setattr(networks, "in_use", lambda: names)
    return names


@pytest.fixture
def role(node, busy):  # noqa: F811
    def play(**variables):
        given = {"cni_conf_dir": str(node.conf), "cni_bin_dir": str(node.bin), "runtimes": [], **variables}
        wanted = declared.with_lingering(declared.from_variables(given))
        declared.validate(wanted)
        planned = declared.plan_all(run, wanted, check=False)
        operations.apply(planned.changes)
        declared.record(wanted)
        assert declared.plan_all(run, wanted, check=False).changes == []
        return planned.warnings

    return play


@seeded
@given(IDENTIFIERS, st.sampled_from(["active", "staged"]), st.integers(0, 99), IDENTIFIERS)
def test_a_network_on_a_pool_sorts_after_every_other_and_after_the_stand_in(name, state, number, other):
    entries = [{"name": f"{name}1", "pool": "payments"}, {"name": f"{name}2"}]
    wanted = declared.from_variables({"pools": POOLS, "networks": entries, "cni_state": state})
    on_pools = [each.path.name for each in wanted.every if each.conflist.pool]
    rest = [each.path.name for each in wanted.every if not each.conflist.pool] + [f"{number}-{other}.conflist"]
    assert len(on_pools) == 2
    assert max(rest) < containerd.STAND_IN < min(on_pools)


def test_a_pools_network_comes_and_goes_with_it_but_waits_for_its_containers(node, role, busy):  # noqa: F811
    role(pools=POOLS)
    assert names_in(node.conf) == [OURS, containerd.STAND_IN, OF_PAYMENTS]
    assert networks.from_registry("payments", SETTINGS).pool == "payments"
    before = node.files()
    busy.add("payments")
    assert any("since containers are on it" in each for each in role())
    assert node.files() == before
    with pytest.raises(InvalidInput, match="no pool 'payments'"):
        networks.from_registry("payments", parse({}))
    busy.clear()
    role()
    assert names_in(node.conf) == [OURS]


def test_a_removal_takes_all_of_it_away(node, role):  # noqa: F811
    role(pools=POOLS)
    found = removal.survey(node.conf)
    removal.refuse_if_needed(found)
    operations.apply([*from_runtimes.of_role(run), *removal.of_role(found).changes])
    assert names_in(node.conf) == []


def test_a_runtimes_network_never_falls_back_to_another_pool(node, role):  # noqa: F811
    role(pools=POOLS)
    assert networks.of_a_user("mine", SETTINGS, "eth0", "", "payments").tuning.mtu == 1400
    with pytest.raises(InvalidInput, match="another network payments"):
        networks.of_a_user("payments", SETTINGS, "eth0", "", "")
    off = (node.conf / OF_PAYMENTS).rename(node.conf / f"{OF_PAYMENTS}.off")
    with pytest.raises(NotReady, match="no conflist for the network payments"):
        networks.from_registry("payments", SETTINGS)
    off.rename(node.conf / OF_PAYMENTS)
    role()
    with pytest.raises(NotReady, match="no network payments any more"):
        networks.from_registry("payments", SETTINGS)
    with pytest.raises(InvalidInput, match="no pool 'payments'"):
        networks.of_a_user("mine", parse({}), "eth0", "", "payments")
    networks.registry_path().unlink()
    with pytest.raises(NotReady):
        networks.from_registry("payments", SETTINGS)


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"network_name": "payments"}, "another network has the name payments"),
        ({"networks": [{"name": "payments"}]}, "another network has the name payments"),
        ({"networks": [{"name": "x", "pool": "paymnets"}]}, "not in vpcnet_pools"),
        ({"networks": [{"name": "x", "pool": ""}]}, "no name for a pool"),
        ({"networks": [{"name": "x", "pol": "payments"}]}, "the key 'pol'"),
        ({"networks": [{"name": "x", "pool": "payments", "filename": "20-x.conflist"}]}, "leave filename out"),
        ({"networks": [{"config": {"name": "x", "pool": "payments", "plugins": [{"type": "vpcnet"}]}}]}, "no plugin"),
        ({"pools": {"a": {"tuning": {"mut": 1400}}}}, "pool a .* unknown key 'mut'"),
        ({"pools": {"a": {"tuning": {"sysctl": {B: 1}}}}, "tuning_allowlist": [A]}, "is not allowed"),
        (
            {
                "pools": {"a": {"namespaces": ["a"], "tuning": {"mtu": 1000}}},
                "container_tuning": {"sysctl": {"net.ipv6.conf.IFNAME.hop_limit": 9}},
            },
            "the pool a on the network vpcnet",
        ),
    ],
    ids=str,
)
def test_what_cannot_be_honoured_is_refused_before_any_change(node, role, variables, cause):  # noqa: F811
    before = node.files()
    with pytest.raises(InvalidInput, match=cause):
        role(**{"pools": POOLS, **variables})
    assert node.files() == before


@pytest.mark.parametrize("runtime", ["cni", "podman", "nomad", "docker"])
def test_somebody_elses_network_of_the_pools_name_is_refused_and_left_alone(node, role, monkeypatch, runtime):  # noqa: F811
    theirs = {"name": "payments", "driver": "bridge", "plugins": [{"type": "bridge", "bridge": "cni-podman1"}]}
    folder = node.conf if runtime == "cni" else node.root / "theirs"
    folder.mkdir(exist_ok=True)
    (folder / "payments.json").write_text(json.dumps(theirs))
    monkeypatch.setattr(declared.runtimes, "_found", lambda: [runtime])
    monkeypatch.setattr(podman, "netavark_version", lambda _run: podman.HAS_PLUGINS_SINCE)
    monkeypatch.setattr(podman, "folder", lambda: folder)
    monkeypatch.setattr(nomad, "folder", lambda: folder)
    monkeypatch.setattr(nomad, "plugin_folders", lambda: [node.bin])
    monkeypatch.setattr(docker, "networks", lambda: [docker.Network("1", "payments", "bridge", False)])
    before = node.files()
    with pytest.raises(VpcnetError, match=r"payments.*give the pool's network another name"):
        role(pools=POOLS, runtimes=None, take_over=True)
    assert node.files() == before


def test_a_task_must_say_where_a_pools_network_sorts(node):  # noqa: F811
    with pytest.raises(InvalidInput, match="could become containerd's default"):
        refusal.refuse_pool_as_default(node.wanted(name="pay", pool="payments"))


SYSCTLS = st.sets(st.sampled_from(["net.core.somaxconn", "net.ipv4.tcp_fin_timeout", "net.ipv4.tcp_syn_retries"]))


@st.composite
def inventories(draw):
    """The allowlist, if there is one, allows just what the networks set."""
    first, further, of_pool = (dict.fromkeys(sorted(draw(SYSCTLS)), 5) for _network in range(3))
    return {
        "container_tuning": {"sysctl": first},
        "networks": [{"name": "side", "tuning": {"sysctl": further}}],
        "pools": {"payments": {"tuning": {"sysctl": of_pool}}},
        "tuning_allowlist": draw(st.sampled_from([None, ["net.core.rmem_max", *first, *further, *of_pool]])),
    }


@settings(seeded, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(inventories(), inventories())
def test_no_step_of_site_leaves_a_sysctl_in_use_that_the_allowlist_denies(node, role, before, after):  # noqa: F811
    def take(changes, stored):
        for change in (*changes, Change("nothing")):
            in_conflists = [key for entry in directory.entries(node.conf) for key in entry.conflist.sysctl_keys]
            allowlist_file.enforce([*in_conflists, *stored["pools"]["payments"]["tuning"]["sysctl"]])
            operations.apply([change])

    role()
    role(**before)
    folders = {"cni_conf_dir": str(node.conf), "cni_bin_dir": str(node.bin), "runtimes": []}
    wanted = declared.from_variables(folders | after)
    take(declared.plan_allowing(wanted, check=False).changes, before)
    take(declared.plan_all(run, wanted, check=False).changes, after)
    declared.record(wanted)
    assert allowlist_file.read() == (wanted.default.allowlist.render() if after["tuning_allowlist"] else None)
