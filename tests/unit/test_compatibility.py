"""The two promises, held against what was recorded from a node and an audit of the last release."""

import contextlib
import io
import json
import shutil
import time
from pathlib import Path

import jsonschema
import pytest
from tools import public_interface, reference, sample_report
from tools.release_node import FIRST, THEIR_ALLOWLIST

from ansible_collections.vpcnet.cni.plugins.module_utils._core import paths
from ansible_collections.vpcnet.cni.plugins.module_utils._core.agent import metrics
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit import records
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.report import audit_json
from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.rules import RULES
from ansible_collections.vpcnet.cni.plugins.module_utils._core.bin import cli, tuning_backups
from ansible_collections.vpcnet.cni.plugins.module_utils._core.cni import protocol
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import NewerFormat
from ansible_collections.vpcnet.cni.plugins.module_utils._core.install import entry_points, host
from ansible_collections.vpcnet.cni.plugins.module_utils._core.install.cni import allowlist
from ansible_collections.vpcnet.cni.plugins.module_utils._core.node.session import Session
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool import settings, status_report
from ansible_collections.vpcnet.cni.plugins.module_utils._core.store import rescue, settings_file
from ansible_collections.vpcnet.cni.plugins.module_utils._core.tuning import host as host_settings
from ansible_collections.vpcnet.cni.plugins.module_utils._core.tuning.apply import host_tuning, originals
from ansible_collections.vpcnet.cni.plugins.plugin_utils import _audit_files

STATUS = json.loads((FIRST.fixtures / "status.json").read_text())
REPORT = json.loads((FIRST.fixtures / "audit.json").read_text())
OLD_SCHEMA = json.loads((FIRST.fixtures / "audit.schema.json").read_text())


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A copy of the recorded node's files, where the code looks for them."""
    copy = shutil.copytree(FIRST.fixtures / "node", tmp_path / "node")
    places = [(paths, "SETTINGS"), (paths, "STORE"), (host, "RECORD"), (host_tuning, "STORED"), (originals, "FOLDER")]
    for module, name in [*places, (entry_points, "_PLUGIN_DIRS")]:
        monkeypatch.setattr(module, name, copy / getattr(module, name).relative_to("/"))
    return copy


@pytest.fixture
def pool(root):
    with contextlib.closing(Session().store) as store:
        return store.read()


def help_text(*words):
    with contextlib.redirect_stdout(io.StringIO()) as printed, pytest.raises(SystemExit):
        cli._parser().parse_args([*words, "--help"])
    return printed.getvalue()


def test_every_option_return_value_variable_command_metric_and_status_field_is_still_there(pool):
    stored = Session().settings()
    today = {
        *public_interface.of_collection(reference.ROOT, reference.module_docs()),
        *public_interface.of_commands(help_text),
        *public_interface.of_metrics(metrics.render(pool, stored, metrics.AddMetrics(), time.time())),
        *public_interface.of_document("status", status_report.report(pool, stored, time.time())),
    }
    promised = set((FIRST.fixtures / "interface.txt").read_text().splitlines())
    assert {fact.split()[0].partition(".")[0] for fact in promised} == {
        *("module", "role", "playbook", "command", "metric", "status")
    }
    assert sorted(promised - today) == []


def test_no_module_or_role_has_gained_a_required_option():
    promised = (FIRST.fixtures / "interface.txt").read_text().splitlines()
    old = {tuple(fact.split()[:2]) for fact in promised}
    today = public_interface.of_collection(reference.ROOT, reference.module_docs())
    required = {fact for fact in today if fact.endswith(" required") and tuple(fact.split()[:2]) in old}
    assert required <= set(promised)


def test_an_option_that_the_release_lacked_says_when_it_was_added():
    promised = {tuple(fact.split()[1:4]) for fact in (FIRST.fixtures / "interface.txt").read_text().splitlines()}
    docs = reference.module_docs()
    options = {
        (module, "option", name): each
        for module in docs
        for name, each in docs[module]["doc"].get("options", {}).items()
    }
    new = {key for key in options if key not in promised and "_" not in (key[0][0], key[2][0])}
    assert new == {key for key, each in options.items() if each.get("version_added")}


def test_the_store_and_its_rescue_copy_give_the_status_that_the_release_printed(pool):
    status = status_report.report(pool, Session().settings(), time.time())
    assert all(lease.pop("addresses") == [lease["address"]] for lease in status["leases"])
    for key in ("instance_id", "counts", "enis", "blocks", "leases"):
        assert status[key] == STATUS[key], key
    copy = rescue.load(paths.STORE)
    assert (copy.blocks, copy.originals) == (pool.blocks, {"net/ipv4/ip_forward": "0"})
    assert [(lease.kind, lease.owner.name, lease.link) for lease in copy.leases.values()] == [("named", "dns", "lo")]


def test_the_settings_open_whole(root):
    declared = {name: FIRST.variables.get(f"vpcnet_{name}") for name in settings.OPTIONS}
    assert Session().settings() == settings.parse(declared)
    assert settings_file.load(root / "run/vpcnet/last-good-pool.json") == Session().settings()
    assert host_tuning.stored() == host_settings.parse(FIRST.variables["vpcnet_host_tuning"])


def backup(root):
    names = {"CNI_COMMAND": "DEL", "CNI_CONTAINERID": "job0", "CNI_IFNAME": "eth0"}
    config = {"cniVersion": "1.0.0", "name": "vpcnet", "dataDir": str(root / "run/cni/tuning")}
    return tuning_backups.load(protocol.parse_request(names, json.dumps(config).encode()))


READERS = {
    "etc/vpcnet/pool.json": lambda root: Session().settings(),
    "etc/vpcnet/tuning.json": lambda root: host_tuning.stored(),
    "etc/vpcnet/host.json": lambda root: host._read_record(),
    "etc/vpcnet/allowlist-before-10-vpcnet.json": lambda root: allowlist._read(next(root.rglob("allowlist-*"))),
    "opt/vpcnet/plugin-dirs.json": lambda root: entry_points.plugin_dirs(),
    "run/vpcnet/tuning/host.json": lambda root: originals.SavedOriginals("host", check=True).load(),
    "run/cni/tuning/job0_eth0.json": backup,
}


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


@pytest.mark.parametrize("name", READERS)
def test_a_file_of_a_newer_format_is_refused_by_name(root, name):
    text = (root / name).read_text()
    (root / name).write_text(text.replace('"format": 1', '"format": 2').replace('"version": 1', '"version": 2'))
    with pytest.raises(NewerFormat, match=f"{name} has format version 2"):
        READERS[name](root)


def test_an_old_report_merges_to_itself_from_a_file_and_from_a_job_artifact(tmp_path):
    (published,) = json.loads((FIRST.fixtures / "published.json").read_text()).values()
    for slices in (
        _audit_files.read([FIRST.fixtures / "audit.json"], tmp_path),
        [json.loads(records.decompress(published))],
    ):
        merged = audit_json.merge(slices, REPORT["fail_on"])
        lists = {
            part: [{key: new[key] for key in old} for old, new in zip(REPORT[part], merged[part], strict=True)]
            for part in ("findings", "nodes", "subnets")
        }
        assert {**merged, **lists, "collection_version": REPORT["collection_version"]}.items() >= REPORT.items()


def test_todays_report_has_every_field_and_rule_of_the_old_one():
    observations = sample_report.observations(60)
    document = audit_json.build(observations, [sample_report.subnet(0)], {}, "warning", sample_report.NOW)
    jsonschema.validate(json.loads(json.dumps(document)), OLD_SCHEMA)
    assert document["findings"]
    assert set((FIRST.fixtures / "audit_rules.txt").read_text().split()) <= set(RULES)
