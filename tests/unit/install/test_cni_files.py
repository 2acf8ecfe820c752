"""The allowlist and the conflist: how they are read, checked and installed."""

import json
import subprocess
import sys
import tempfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from unit.strategies import IDENTIFIERS, seeded

from ansible_collections.vpcnet.cni.plugins.module_utils._core import paths
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput, MissingLibrary
from ansible_collections.vpcnet.cni.plugins.module_utils._core.files import read_text
from ansible_collections.vpcnet.cni.plugins.module_utils._core.install.cni import allowlist as tuning_allowlist
from ansible_collections.vpcnet.cni.plugins.module_utils._core.install.cni import (
    binaries,
    conflist,
    declared,
    desired_config,
    directory,
)
from ansible_collections.vpcnet.cni.plugins.module_utils._core.install.cni import plan as cni_plan
from ansible_collections.vpcnet.cni.plugins.module_utils._core.tuning import allowlist
from ansible_collections.vpcnet.cni.plugins.module_utils._core.tuning.apply import allowlist_file

A, B = "net.core.somaxconn", "net.ipv4.ip_default_ttl"
CLEAN = "^net\\.core\\.somaxconn$\n^net\\.ipv4\\.tcp_[a-z]{1,9}$\n"


def run(words):
    done = subprocess.run(words, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


class Disk:
    def __init__(self, root):
        self.root, self.conf, self.bin = root, root / "net.d", root / "bin"
        self.conf.mkdir()
        self.bin.mkdir()
        for name in conflist.OURS:
            self.binary(name, "")

    def binary(self, name, script):
        (self.bin / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.bin / name).chmod(0o755)

    def network(self, filename, name, **plugin):
        (self.conf / filename).write_text(json.dumps({"name": name, "plugins": [{"type": "bridge", **plugin}]}))

    def wanted(self, **given):
        return desired_config.from_options({"conf_dir": str(self.conf), "bin_dir": str(self.bin), **given})

    def plan(self, check=False, **given):
        return cni_plan.plan(run, self.wanted(**given), check=check)

    def apply(self, after_each=lambda: None, **given):
        plan = self.plan(**given)
        for change in plan.changes:
            change.apply()
            after_each()
        assert self.plan(**given).changes == []
        return plan

    def files(self):
        return {path: path.read_bytes() for path in self.root.rglob("*") if path.is_file()}

    def networks(self):
        return [entry.path.name for entry in directory.entries(self.conf)]


@pytest.fixture
def disk(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "ALLOWLIST", tmp_path / "allowlist.conf")
    monkeypatch.setattr(paths, "CONFIG_DIR", tmp_path / "vpcnet")
    monkeypatch.setattr(paths, "HOME", tmp_path / "opt")
    monkeypatch.setattr(binaries, "USUAL_FOLDERS", ())
    return Disk(tmp_path)


def text_of(content):
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(content)
        return read_text(file.name, allowlist.DECODING_ERRORS)


def test_a_conflist_in_another_encoding_is_refused_by_name(tmp_path):
    (tmp_path / "a.conflist").write_bytes('{"name": "caf\xe9"}'.encode("cp1252"))
    with pytest.raises(InvalidInput, match=r"a\.conflist is neither UTF-8 nor UTF-16"):
        read_text(tmp_path / "a.conflist")


def sysctls(*keys):
    return {"sysctl": dict.fromkeys(keys, 1)}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", " \t\n\n").encode(),
        CLEAN.replace("\n", "  # why\n").encode(),
        f"# old: ipv6|core\n  # 1) caf\xe9\n{CLEAN}{CLEAN}".encode("cp1252"),
    ],
)
def test_a_users_file_gives_the_same_allowlist_as_a_clean_one(content):
    assert allowlist.as_written(text_of(content), None, "f").render() == CLEAN.encode()


def test_a_plain_name_allows_that_key_alone():
    for found in (allowlist.as_written(None, [A], "x"), allowlist.as_mixed([A], "x")):
        assert found.denied([A, A + "2", "x" + A, "netXcore.somaxconn"]) == [A + "2", "x" + A, "netXcore.somaxconn"]
    with pytest.raises(InvalidInput, match="not a plain sysctl name"):
        allowlist.as_written(None, ["net.core.*"], "x")
    with pytest.raises(InvalidInput, match="nothing is given"):
        allowlist.as_written(None, None, "x")


@pytest.mark.parametrize(
    ("pattern", "warned"),
    [("^a$", 0), (r"\Aa\z", 0), ("^(a|b)$", 0), ("(?i)^a[|]$|^b$", 0), ("a", 1), ("^a", 1), ("^a|b$", 1), (r"^a\$", 1)],
)
def test_an_unanchored_pattern_gets_a_warning(pattern, warned):
    assert len(allowlist.as_written([pattern], None, "x").advice()) == warned


@pytest.mark.parametrize("pattern", ["[", "^net(?!x)", r"(a)\1", "a++", r"a\Z", "a{1,1001}"])
def test_a_bad_pattern_is_refused_before_anything_is_installed(disk, pattern):
    with pytest.raises(InvalidInput, match="not a valid RE2 pattern"):
        disk.plan(allowlist=[A, pattern])
    with pytest.raises(InvalidInput, match="not a valid RE2 pattern"):
        tuning_allowlist.plan(allowlist.as_written([pattern], [A], "x"), disk.conf, check=False)


def test_a_new_allowlist_warns_of_the_conflists_that_it_breaks(disk):
    disk.apply(tuning=sysctls(A, B))
    (warning,) = tuning_allowlist.plan(allowlist.as_written(None, [A], "x"), disk.conf, check=False)[1]
    assert f"denies {B} in {disk.conf}/10-vpcnet.conflist" in warning


def test_a_conflist_that_the_nodes_allowlist_denies_is_refused(disk):
    paths.ALLOWLIST.write_text("\ufeffx\n# note\n^net\\.core\\..*$\n")
    for given_options in (
        {"tuning": sysctls(B)},
        {"chained_plugins": [{"type": "tuning", "args": {"cni": sysctls(B)}}]},
    ):
        with pytest.raises(InvalidInput, match=f"'{B}' is not allowed by {paths.ALLOWLIST}"):
            disk.plan(**given_options)
    bom, comment = disk.plan(tuning=sysctls(A)).warnings
    assert "byte order mark" in bom
    assert "not as a comment" in comment


def test_the_two_files_are_never_at_odds_and_the_first_allowlist_comes_back(disk):
    def agree():
        for entry in directory.entries(disk.conf):
            allowlist_file.enforce(entry.conflist.sysctl_keys)

    paths.ALLOWLIST.write_bytes(b"^theirs\xc3\xa9$")
    before = disk.files()
    for keys, state in (([A], "present"), ([B], "present"), ([A, B], "present"), ([A], "staged"), ([B], "present")):
        disk.apply(agree, tuning=sysctls(*keys), allowlist=keys, state=state)
        assert allowlist_file.installed().denied([A, B]) == [key for key in (A, B) if key not in keys]
    disk.apply(agree, state="absent")
    assert disk.files() == before


def test_an_allowlist_that_leaves_the_inventory_leaves_the_node(disk):
    disk.apply(allowlist=[])
    assert paths.ALLOWLIST.read_bytes() == b""
    disk.apply(name="second")
    assert paths.ALLOWLIST.exists()
    disk.apply(tuning=sysctls(A))
    assert not paths.ALLOWLIST.exists()


def test_files_that_would_win_are_named_and_moved_only_on_request(disk):
    disk.network("05-old.conflist", "old")
    disk.network("50-twin.conf", "vpcnet")
    disk.network("87-podman-bridge.conflist", "podman")
    (disk.conf / "00-notes.txt").write_text("x")
    before, theirs = disk.files(), disk.networks()
    older, twin = disk.apply().warnings
    assert "05-old.conflist sorts before" in older
    assert "50-twin.conf also names its network vpcnet" in twin
    assert disk.apply(take_over=True).warnings == []
    assert disk.networks() == ["10-vpcnet.conflist", "87-podman-bridge.conflist"]
    disk.apply(state="staged", take_over=True)
    assert disk.networks() == [*theirs, "zz-vpcnet.conflist"]
    disk.apply(take_over=True)
    disk.apply(state="absent")
    assert disk.files() == before


def test_no_version_of_a_file_that_its_daemon_wrote_again_is_lost(disk):
    for name in ("one", "two", "three"):
        disk.network("10-aws.conflist", name)
        disk.apply(take_over=True, state="absent" if name == "three" else "present")
    assert sorted(json.loads(path.read_text())["name"] for path in disk.conf.iterdir()) == ["one", "three", "two"]
    assert [entry.conflist.name for entry in directory.entries(disk.conf)] == ["three"]


def test_staging_with_no_other_network_says_that_it_holds_nothing_back(disk):
    assert "although staged" in disk.plan(state="staged").warnings[0]


def test_only_networks_that_a_cluster_may_use_count_as_cluster_networks(disk):
    disk.network("87-podman-bridge.conflist", "podman")
    disk.network("web.conflist", "web", bridge="cni-podman1")
    (disk.conf / "99-loopback.conf").write_text('{"name": "lo", "type": "loopback"}')
    (disk.conf / "05-broken.conflist").write_text("{")
    disk.network("20-flannel.conflist", "cbr0", type="flannel")
    assert [path.name[:2] for path in directory.cluster_networks(disk.wanted())] == ["05", "20"]
    disk.apply()
    assert [path.name[:2] for path in directory.cluster_networks(disk.wanted())] == ["05"]


@pytest.mark.parametrize(("known", "offered"), [('"1.0.0"', ["1.0.0"]), ('"1.0.0", "1.1.0"', ["1.0.0", "1.1.0"])])
def test_a_version_is_offered_only_if_every_plugin_knows_it(disk, known, offered):
    disk.binary("portmap", f"""echo '{{"supportedVersions": [{known}]}}'""")
    document = disk.plan(chained_plugins=[{"type": "portmap"}]).conflist.document
    assert (document["cniVersion"], document["cniVersions"]) == ("1.0.0", offered)


def test_an_unknown_plugin_passes_with_a_warning_that_its_binary_is_missing(disk):
    (warning,) = disk.plan(chained_plugins=[{"type": "novel", "anything": [1]}]).warnings
    assert f"novel is missing from {disk.bin}" in warning


@pytest.mark.parametrize(
    ("says", "warned"), [("v1.1.1", 1), ("v1.2.0", 0), ("v1.10.0", 0), ("unknown", 1), ("unknown # allowlist.conf", 0)]
)
def test_an_upstream_tuning_that_ignores_the_allowlist_gets_a_warning(disk, says, warned):
    disk.binary("tuning", f"echo >&2 CNI tuning plugin {says}")
    warnings = disk.plan(chained_plugins=[{"type": "tuning"}], allowlist=[A]).warnings
    assert ["older than 1.2.0" in warning for warning in warnings] == [True] * warned


def test_an_old_upstream_tuning_gets_no_warning_unless_a_network_uses_it_under_an_allowlist(disk):
    disk.binary("tuning", "echo >&2 CNI tuning plugin v1.1.1")
    assert disk.plan(allowlist=[A]).warnings == []
    assert disk.plan(chained_plugins=[{"type": "tuning"}]).warnings == []
    disk.network("50-other.conflist", "other", type="tuning")
    assert ["older than 1.2.0" in warning for warning in disk.plan(allowlist=[A]).warnings] == [True]


@pytest.mark.parametrize(
    ("first", "second", "offered"),
    [
        ("0.3.1 0.4.0", "0.4.0 1.0.0 1.1.0", ["0.4.0"]),
        ("0.1.0 0.3.0 0.3.1", "0.3.1 0.4.0", ["0.3.1"]),
        ("0.4.0 1.0.0", "1.0.0 1.1.0", ["1.0.0"]),
        ("1.0.0 1.1.0", "0.4.0 1.0.0 1.1.0", ["1.0.0", "1.1.0"]),
        ("1.1.0", "1.0.0 1.1.0", ["1.1.0"]),
    ],
)
def test_the_conflist_has_the_newest_version_that_the_whole_chain_speaks(disk, first, second, offered):
    for name, versions in (("first", first), ("second", second)):
        disk.binary(name, f"echo '{json.dumps({'supportedVersions': versions.split()})}'")
    document = disk.plan(chained_plugins=[{"type": "first"}, {"type": "second"}]).conflist.document
    assert (document["cniVersion"], document["cniVersions"]) == (offered[0], offered)


def test_a_second_network_is_not_told_to_remove_ours_but_is_warned_if_it_would_replace_it(disk):
    disk.apply()
    assert disk.plan(name="builds", filename="50-builds.conflist").warnings == []
    (warning,) = disk.plan(name="builds").warnings
    assert "10-builds.conflist sorts before 10-vpcnet.conflist" in warning and "sorts later" in warning
    (warning,) = disk.plan(name="vpcnet", filename="50-twin.conflist").warnings
    assert "also names its network vpcnet" in warning and "remove" not in warning


@pytest.mark.parametrize(
    ("networks", "cause"),
    [
        ({"name": "a"}, "write a list"),
        (["builds"], "entry 1 of vpcnet_networks: it is 'builds'"),
        ([{"name": "a"}, {"nmae": "b"}], "entry 2 of vpcnet_networks: it has the key 'nmae'"),
        ([{"tuning": {"mtu": 1400}}], "it has no name"),
        ([{"name": "vpcnet"}], "another network has the name vpcnet"),
        ([{"name": "a"}, {"name": "b", "filename": "50-a.conflist"}], "the same filename"),
        ([{"name": "a", "filename": "05-a.conflist"}], "containerd would use 05-a.conflist"),
        ([{"name": "a", "config": {}}], "config is a whole conflist"),
        ([{"name": "a", "tuning": sysctls(B)}], "not allowed"),
    ],
)
def test_a_wrong_further_network_is_refused_with_its_cause(networks, cause):
    with pytest.raises(InvalidInput, match=cause):
        declared.validate(declared.from_variables({"networks": networks, "tuning_allowlist": [A]}))


@pytest.mark.parametrize(
    ("given_options", "cause"),
    [
        ({"chained_plugins": [{"type": "portmap", "snat": "yes"}]}, r"plugins\[1\].snat: 'yes' is not of type"),
        ({"chained_plugins": [{"type": "bandwidth", "egressRate": 1}]}, "egressBurst"),
        ({"chained_plugins": [{"type": "vpcnet-tuning", "promiscuous": True}]}, "'promiscuous' was unexpected"),
        ({"chained_plugins": [{"type": "../sh"}]}, "name of the plugin's binary"),
        ({"chained_plugins": [{"type": "vpcnet"}]}, "each makes the interface"),
        ({"tuning": {"mtu": 70000}}, "65535"),
        ({"name": "my net"}, "network's name"),
        ({"filename": "../x.conflist"}, "plain name"),
        ({"conf_dir": "net.d"}, "absolute path"),
        ({"config": '{"name": "a", "name": "b"}'}, "'name' twice"),
        ({"config": '{"name": "a",}'}, "not valid JSON"),
        ({"config": {"name": "a", "type": "bridge"}}, "no plugins"),
        ({"config": {"name": "a", "plugins": [{"type": "bridge"}]}}, "cniVersion"),
    ],
)
def test_a_wrong_conflist_is_refused_with_its_cause(disk, given_options, cause):
    with pytest.raises(InvalidInput, match=cause):
        disk.plan(**given_options)


def test_two_plugins_that_disagree_get_a_warning(disk):
    chained = [{"type": "vpcnet-tuning", "mtu": 1300, **sysctls(A)}]
    (warning,) = disk.plan(tuning={"mtu": 1400, **sysctls(A)}, chained_plugins=chained).warnings
    assert "give mtu different values" in warning


def test_upstreams_plugin_gets_the_types_that_it_demands():
    found = conflist.ours("n", None, [{"type": "tuning", "sysctl": {A: 1, B: True}, "txqlen": "5"}])
    assert found.plugins[1:] == [{"type": "tuning", "sysctl": {A: "1", B: "1"}, "txQLen": 5}]
    assert '"mtu": 1400\n' in conflist.ours("n", None, [{"type": "bridge", "mtu": 1400.0}]).render()


def test_without_libraries_check_mode_says_what_it_skipped_and_an_unchanged_conflist_needs_none(disk, monkeypatch):
    disk.apply(tuning=sysctls(A))
    monkeypatch.setitem(sys.modules, "jsonschema", None)
    monkeypatch.setitem(sys.modules, "re2", None)
    assert disk.plan(tuning=sysctls(A)).changes == []
    plan = disk.plan(check=True, tuning=sysctls(B), allowlist=[B], chained_plugins=[{"type": "vpcnet-tuning"}])
    assert not [warning for warning in plan.warnings if "pip" in warning]
    assert ["not checked" in warning for warning in plan.warnings] == [True, True]
    assert B in plan.conflist_changes[0].after
    with pytest.raises(MissingLibrary):
        disk.plan(tuning=sysctls(B))


def test_the_inventory_can_be_judged_with_no_node():
    assert (
        desired_config.validate(
            desired_config.from_variables({"container_tuning": sysctls(A), "tuning_allowlist": [A]})
        )
        == []
    )
    with pytest.raises(InvalidInput, match="not allowed"):
        desired_config.validate(desired_config.from_variables({"container_tuning": sysctls(A), "tuning_allowlist": []}))


@seeded
@given(st.binary(max_size=30) | st.text("^$\\.#|([a \r\n\ufeff\x85", max_size=20).map(str.encode))
def test_what_is_installed_reads_back_as_what_was_meant(content):
    try:
        meant = allowlist.as_written(text_of(content), None, "f")
        meant.advice()
        allowlist.as_installed(content, "f").validate()
    except InvalidInput:
        return
    assert allowlist.as_installed(meant.render(), "f") == meant


@seeded
@given(
    st.lists(
        st.lists(st.sampled_from(["net", r"\.", "[a-z]{1,9}", "(a|b)", ".*"]), max_size=4).map("".join),
        unique=True,
        max_size=4,
    ),
    st.sampled_from(["\n", "\r\n", " # why\n", "\n\n# a heading\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_valid_patterns_are_accepted_and_installed_without_what_stands_between_them(middles, between, encoding):
    patterns = tuple(f"^{middle}$" for middle in middles)
    meant = allowlist.as_written(text_of(between.join(patterns).encode(encoding)), None, "f")
    installed = allowlist.as_installed(meant.render(), "f")
    installed.validate()
    assert (meant.patterns, installed.patterns, meant.advice()) == (patterns, patterns, [])


@seeded
@given(
    st.dictionaries(
        st.sampled_from(["type", "tuning", "sysctl", "args", "ipam", "mtu"]),
        st.sampled_from(["vpcnet", "tuning", "bridge", 1400, None, [], {}, sysctls(A), {A: 1}, {"cni": 1}]),
    ),
    st.booleans(),
)
def test_any_conflist_is_refused_cleanly_or_reads_back_the_same(plugin, chained):
    text = json.dumps({"name": "n", "plugins": [{"type": "ptp"}] * chained + [{"type": "vpcnet", **plugin}]})
    try:
        found = conflist.written(text)
    except InvalidInput:
        return
    assert conflist.written("\ufeff" + found.render().replace("\n", "\r\n")) == found


@seeded
@given(
    IDENTIFIERS,
    st.sampled_from(
        [{"type": "vpcnet"}, {"type": "vpcnet", "tuning": {"sysctl": {A: "1"}}}, {"type": "ptp", "ipam": {}}]
    ),
    st.lists(
        st.fixed_dictionaries(
            {"type": st.sampled_from(["tuning", "vpcnet-tuning", "bandwidth"])}, optional={"mtu": st.integers(68, 9001)}
        ),
        max_size=3,
    ),
)
def test_a_valid_conflist_is_accepted_as_it_was_written(name, main, chained):
    document = {"cniVersion": "1.0.0", "name": name, "plugins": [main, *chained]}
    assert conflist.written(json.dumps(document)).document == document
