"""The two promises, held against what was recorded from nodes and an audit of each release."""

import contextlib
import io
import json
import shutil
import time
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from unittest import mock

import jsonschema
import pytest
from tools import public_interface, reference, sample_report
from tools.release_node import FIRST, PORTS, RELEASES, SECOND, THEIR_ALLOWLIST

from ansible_collections.vpcnet.cni.plugins.module_utils._core import paths
from ansible_collections.vpcnet.cni.plugins.module_utils._core.agent import metrics
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit import records
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.collect import on_node
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.doctor import diagnosis
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.report import audit_json
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.rules import RULES
from ansible_collections.vpcnet.cni.plugins.module_utils._core.aws_node import record as takeover_record
from ansible_collections.vpcnet.cni.plugins.module_utils._core.bin import cli, tuning_backups
from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.linux import claims_file
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import NewerFormat
from ansible_collections.vpcnet.cni.plugins.module_utils._core.install import entry_points, host, ownership
from ansible_collections.vpcnet.cni.plugins.module_utils._core.install.cni import allowlist, installed
from ansible_collections.vpcnet.cni.plugins.module_utils._core.node import aws_node, history, host_firewall, status
from ansible_collections.vpcnet.cni.plugins.module_utils._core.node.session import Session
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import settings
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.health import status_report
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ports import inspection
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ports import record as ports_record
from ansible_collections.vpcnet.cni.plugins.module_utils._core.runtimes import record as runtimes_record
from ansible_collections.vpcnet.cni.plugins.module_utils._core.runtimes.cni import protocol
from ansible_collections.vpcnet.cni.plugins.module_utils._core.selftest import journal
from ansible_collections.vpcnet.cni.plugins.module_utils._core.store import rescue, settings_file
from ansible_collections.vpcnet.cni.plugins.module_utils._core.tuning import host as host_settings
from ansible_collections.vpcnet.cni.plugins.module_utils._core.tuning.apply import host_tuning, originals
from ansible_collections.vpcnet.cni.plugins.plugin_utils import _audit_files

PLACES = [
    *((paths, name) for name in ("CONFIG_DIR", "SETTINGS", "STORE", "TAKEOVER", "SELFTEST_JOURNAL")),
    (host, "RECORD"),
    (host_tuning, "STORED"),
    (originals, "FOLDER"),
    (entry_points, "_PLUGIN_DIRS"),
    (runtimes_record, "PATH"),
    (claims_file, "_RECORD"),
    (ports_record, "SINGLE_FILE"),
    (ports_record, "_FOLDER"),
]
FORWARDING = {
    "0.1.0": {"net/ipv4/ip_forward": "0"},
    "0.2.0": {"net/ipv6/conf/all/forwarding": "0", "net/ipv6/conf/eth0/accept_ra": "1"},
}
WORDING = ("aim", "problems")  # private, though their keys are not


def for_releases(*releases):
    return pytest.mark.parametrize("release", releases, ids=lambda release: release.version)


each_release = for_releases(*RELEASES)
since_second = for_releases(*RELEASES[1:])


def recorded(release, name):
    return json.loads((release.fixtures / name).read_text())


def promised(release):
    return set((release.fixtures / "interface.txt").read_text().splitlines())


def cut_to(old, new):
    """`new` without the keys that `old` did not have yet."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: cut_to(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(cut_to, old, new))
    return new


@pytest.fixture
def restore(release, tmp_path, monkeypatch):
    """restore(NODE) puts a copy of a recorded node's files where the code looks for them, and returns its root."""

    def restore_node(node=""):
        copy = shutil.copytree(release.fixtures / node / "node", tmp_path / "node")
        for module, name in PLACES:
            monkeypatch.setattr(module, name, copy / getattr(module, name).relative_to("/"))
        return copy

    return restore_node


@pytest.fixture
def root(restore):
    return restore()


@pytest.fixture
def pool(root):
    return stored_pool()


@pytest.fixture
def same_boot(monkeypatch):
    """The recorded node has not rebooted, its containers run, and nothing else on it is in their way."""
    monkeypatch.setattr(Session, "boot_id", property(lambda session: stored_pool().boot_id))
    monkeypatch.setattr(inspection.veth, "exists", lambda link: True)
    monkeypatch.setattr(host_firewall, "problems", lambda *arguments, **options: [])
    monkeypatch.setattr(aws_node.Guard, "conflict", lambda guard, pool: None)


def stored_pool():
    with contextlib.closing(Session().store) as store:
        return store.read()


def help_text(*words):
    with contextlib.redirect_stdout(io.StringIO()) as printed, pytest.raises(SystemExit):
        cli._parser().parse_args([*words, "--help"])
    return printed.getvalue()


@pytest.fixture(scope="module")
def module_docs():
    return reference.module_docs()


@each_release
def test_every_option_return_value_variable_command_metric_and_json_field_is_still_there(
    release, pool, same_boot, module_docs
):
    today = {
        *public_interface.of_collection(reference.ROOT, module_docs),
        *public_interface.of_commands(help_text),
        *public_interface.of_metrics(metrics.render(pool, Session().settings(), metrics.AddMetrics(), time.time())),
        *public_interface.of_document("status", status.read()),
        *public_interface.of_document("doctor", diagnosis._document([on_node.NOT_INSTALLED])),
    }
    for address in (*pool.leases, *(each.lease.address for each in Session().history() if each.lease)):
        today.update(public_interface.of_document("who", history.who(address, None)))
    assert {fact.split()[0].partition(".")[0] for fact in promised(release)} == {
        *("module", "role", "playbook", "command", "metric", "status"),
        *(() if release is FIRST else ("doctor", "who")),
    }
    assert sorted(promised(release) - today) == []


@each_release
def test_no_module_or_role_has_gained_a_required_option(release, module_docs):
    old = {tuple(fact.split()[:2]) for fact in promised(release)}
    today = public_interface.of_collection(reference.ROOT, module_docs)
    required = {fact for fact in today if fact.endswith(" required") and tuple(fact.split()[:2]) in old}
    assert required <= promised(release)


@each_release
def test_an_option_that_the_release_lacked_says_when_it_was_added(release, module_docs):
    def is_later(version):
        return list(map(int, version.split("."))) > list(map(int, release.version.split(".")))

    old = {tuple(fact.split()[1:4]) for fact in promised(release)}
    options = {
        (module, "option", name): each
        for module, page in module_docs.items()
        if not is_later(page["doc"].get("version_added", "0"))  # a new module says it for all its options
        for name, each in page["doc"].get("options", {}).items()
    }
    new = {key for key in options if key not in old and "_" not in (key[0][0], key[2][0])}
    assert new == {key for key, each in options.items() if is_later(each.get("version_added", "0"))}


def moment_of(printed):
    """A time at which this status held: before its first cooldown ends, or else a minute after its last lease began."""
    if printed["cooling"]:
        return min(datetime.fromisoformat(each["until"]).timestamp() for each in printed["cooling"]) - 1
    return max(datetime.fromisoformat(each["since"]).timestamp() for each in printed["leases"]) + 60


def assert_status_is(printed):
    expected = {key: value for key, value in printed.items() if key not in WORDING}
    with mock.patch("time.time", return_value=moment_of(printed)):
        assert cut_to(expected, status.read()) == expected


@each_release
def test_the_store_and_its_rescue_copy_give_the_status_that_the_release_printed(release, pool, same_boot):
    assert_status_is(recorded(release, "status.json"))
    copy = rescue.load(paths.STORE)
    assert (copy.identity, copy.enis, copy.blocks) == (pool.identity, pool.enis, pool.blocks)
    assert copy.originals == pool.originals == FORWARDING[release.version]
    assert [(lease.kind, lease.owner.name, lease.link) for lease in copy.leases.values()] == [("named", "dns", "lo")]
    assert copy.leases.items() <= pool.leases.items()


@for_releases(FIRST)
def test_a_lease_from_before_ipv6_lists_its_one_address(pool):
    leases = status_report.report(pool, Session().settings(), time.time())["leases"]
    assert [lease["addresses"] for lease in leases] == [[lease["address"]] for lease in leases]


@for_releases(SECOND)
def test_the_recorded_store_is_of_format_2_with_both_families_in_every_lease(release, root, pool):
    header = (release.fixtures / "node/var/lib/vpcnet/pool.db").read_bytes()
    assert int.from_bytes(header[60:64]) == recorded(release, "node/var/lib/vpcnet/rescue.json")[0] == 2
    assert {tuple(lease.families) for lease in pool.leases.values()} == {("ipv4", "ipv6")}
    assert {each["host_port"] for each in recorded(release, "status.json")["ports"]} == set(PORTS.values())


@since_second
def test_the_store_gives_the_history_and_the_holders_that_the_release_printed(release, root, same_boot, capsys):
    assert cli.main(["history", "--names"]) == 0
    assert capsys.readouterr().out == (release.fixtures / "history.csv").read_text()
    for answer in recorded(release, "who.json"):
        assert cut_to(answer, history.who(answer["address"], None)) == answer


@each_release
def test_the_settings_open_whole(release, root):
    declared = {name: release.variables.get(f"vpcnet_{name}") for name in settings.OPTIONS}
    stored_defaults = {"use_primary_eni": True, "metadata_guard": True}
    assert Session().settings() == settings.parse({**declared, **stored_defaults})
    assert settings_file.load(root / "run/vpcnet/last-good-pool.json") == Session().settings()
    assert host_tuning.stored() == host_settings.parse(release.variables["vpcnet_host_tuning"])


def backup(root):
    names = {"CNI_COMMAND": "DEL", "CNI_CONTAINERID": "job0", "CNI_IFNAME": "eth0"}
    config = {"cniVersion": "1.0.0", "name": "vpcnet", "dataDir": str(root / "run/cni/tuning")}
    return tuning_backups.load(protocol.parse_request(names, json.dumps(config).encode()))


READERS = {
    "etc/vpcnet/pool.json": lambda root: Session().settings(),
    "etc/vpcnet/tuning.json": lambda root: host_tuning.stored(),
    "etc/vpcnet/host.json": lambda root: host.read_record(),
    "etc/vpcnet/allowlist-before-10-vpcnet.json": lambda root: allowlist.read_record(next(root.rglob("allowlist-*"))),
    "opt/vpcnet/plugin-dirs.json": lambda root: entry_points.plugin_dirs(),
    "run/vpcnet/tuning/host.json": lambda root: originals.SavedOriginals("host", check=True).load(),
    "run/cni/tuning/job0_eth0.json": backup,
}
# Those that came with the second release, and the recorded node that has each.
LATER_READERS = {
    "etc/vpcnet/taken.json": ("", lambda root: ownership.taken()),
    "etc/vpcnet/networks.json": ("", lambda root: installed.every()),
    "etc/vpcnet/runtimes.json": ("", lambda root: runtimes_record.read()),
    "var/lib/vpcnet/routing.json": ("", lambda root: claims_file._read()),
    "run/vpcnet/ports.json": ("", lambda root: ports_record.read()),
    "var/lib/vpcnet/takeover.json": ("takeover", lambda root: takeover_record.load()),
    "var/lib/vpcnet-selftest.json": ("selftest", lambda root: journal.load()),
}


@each_release
def test_the_saved_originals_open_whole(root, monkeypatch):
    saved = json.loads((root / "run/vpcnet/tuning/host.json").read_text())["originals"]
    monkeypatch.setattr(originals, "_index", {each["interface"]: each["index"] for each in saved}.get)
    found = {name: read(root) for name, read in READERS.items()}
    assert {(each.name, each.value) for each in found["run/vpcnet/tuning/host.json"]} == {
        ("net/core/somaxconn", "4096"),
        ("txqlen", 1000),
    }
    assert found["etc/vpcnet/host.json"].masked == ("nm-cloud-setup.service", "nm-cloud-setup.timer")
    assert found["etc/vpcnet/allowlist-before-10-vpcnet.json"].original.content == THEIR_ALLOWLIST.encode()
    assert found["opt/vpcnet/plugin-dirs.json"] == [Path("/opt/cni/bin")]
    assert found["run/cni/tuning/job0_eth0.json"].attributes == {"txqlen": 1000}


@since_second
def test_the_record_of_ownership_opens_whole_and_knows_the_files_that_the_release_wrote(release, root):
    stored = recorded(release, "node/etc/vpcnet/taken.json")
    assert cut_to(stored, {"format": 1, **asdict(ownership.taken())}) == stored
    written = [*root.glob("etc/cni/net.d/*"), *root.glob("etc/containers/networks/*")]
    assert len(written) == 4
    for path in written:
        assert ownership.was_written("/" / path.relative_to(root), path.read_text()), path


@since_second
def test_the_records_of_networks_and_runtimes_hold_the_files_that_the_node_had(root):
    def texts(folder):
        return {"/" / path.relative_to(root): path.read_text() for path in (root / folder).iterdir()}

    assert {each.path: each.text for each in installed.every()} == texts("etc/cni/net.d")
    assert [(each.path.name, each.bin_dir, each.is_further) for each in installed.every()] == [
        ("10-vpcnet.conflist", Path("/opt/cni/bin"), False),
        ("50-batch.conflist", Path("/opt/cni/bin"), True),
    ]
    runtimes = runtimes_record.read()
    assert (runtimes.docker, runtimes.files) == (("vpcnet", "batch"), texts("etc/containers/networks"))


@since_second
def test_the_record_of_routing_has_the_tables_and_marks_that_the_kernel_had(release, root):
    rules = [rule for rule in recorded(release, "ip_rules.json") if rule.get("protocol") == "86"]
    claims = claims_file.load()
    assert claims.tables == {(0, 0): 1, (0, 1): 2}
    assert {rule["table"] for rule in rules} == {"main", str(claims.tables[0, 1])}
    assert {int(rule["fwmask"], 16) for rule in rules if "fwmask" in rule} == {claims.mask}


@since_second
def test_a_node_that_was_taken_over_opens_whole(release, restore, same_boot):
    restore("takeover")
    assert_status_is(recorded(release, "takeover/status.json"))
    stored = recorded(release, "takeover/node/var/lib/vpcnet/takeover.json")
    takeover = takeover_record.load()
    assert cut_to(stored, {"format": 1, **asdict(takeover)}) == stored
    assert takeover.phase == takeover_record.TAKEN_OVER
    assert {lease.owner.network for lease in stored_pool().leases.values()} == {takeover.network}
    # These are not the defaults, which a record that cannot be read would give.
    claims = claims_file.load()
    assert (claims.tables, claims.mask) == ({(0, 1): 8601, (0, 2): 3}, 0x7C)


@since_second
def test_the_journal_of_a_selftest_opens_whole_and_names_the_address_that_ec2_had(release, restore):
    restore("selftest")
    stored, found = recorded(release, "selftest/node/var/lib/vpcnet-selftest.json"), journal.load()
    assert cut_to(stored, {"format": 1, **asdict(found)}) == stored
    (eni,) = recorded(release, "selftest/enis.json")
    (secondary,) = (each["PrivateIpAddress"] for each in eni["PrivateIpAddresses"] if not each["Primary"])
    assert (found.primary, found.address) == (eni["NetworkInterfaceId"], secondary)


def assert_refused_when_newer(root, name, read):
    text = (root / name).read_text()
    (root / name).write_text(text.replace('"format": 1', '"format": 2').replace('"version": 1', '"version": 2'))
    with pytest.raises(NewerFormat, match=f"{name} has format version 2"):
        read(root)


@each_release
@pytest.mark.parametrize("name", READERS)
def test_a_file_of_a_newer_format_is_refused_by_name(root, name):
    assert_refused_when_newer(root, name, READERS[name])


@since_second
@pytest.mark.parametrize("name", LATER_READERS)
def test_a_record_of_a_newer_format_is_refused_by_name(restore, name):
    node, read = LATER_READERS[name]
    assert_refused_when_newer(restore(node), name, read)


@each_release
def test_an_old_report_merges_to_itself_from_a_file_and_from_a_job_artifact(release, tmp_path):
    report = recorded(release, "audit.json")
    (published,) = recorded(release, "published.json").values()
    from_file = _audit_files.read([release.fixtures / "audit.json"], tmp_path)
    for slices in (from_file, [json.loads(records.decompress(published))]):
        merged = audit_json.merge(slices, report["fail_on"])
        lists = {
            part: [{key: new[key] for key in old} for old, new in zip(report[part], merged[part], strict=True)]
            for part in ("findings", "nodes", "subnets")
        }
        assert {**merged, **lists, "collection_version": report["collection_version"]}.items() >= report.items()


@each_release
def test_todays_report_has_every_field_and_rule_of_the_old_one(release):
    observations = sample_report.observations(60)
    document = audit_json.build(observations, [sample_report.subnet(0)], {}, "warning", sample_report.NOW)
    jsonschema.validate(json.loads(json.dumps(document)), recorded(release, "audit.schema.json"))
    assert document["findings"]
    assert set((release.fixtures / "audit_rules.txt").read_text().split()) <= set(RULES)
