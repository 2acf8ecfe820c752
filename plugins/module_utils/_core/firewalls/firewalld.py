"""Open firewalld with a zone and two policies in its permanent configuration. Newer versions lock their table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from .. import programs
from ..changes import Change
from ..errors import KernelError
from ..files import write_atomically
from ..pool import link_names
from ..pool.model import LINK_PREFIX
from . import chains, owners, samples
from .chains import Packet, Table
from .owners import POLICY_IN, POLICY_OUT, ZONE

_FOLDER = Path("/etc/firewalld")
_ZONE_FILE = _FOLDER / "zones" / f"{ZONE}.xml"
_POLICY_FILES = {name: _FOLDER / "policies" / f"{name}.xml" for name in (POLICY_OUT, POLICY_IN)}
# firewalld drops comments when it rewrites a file, and keeps this.
_SIGNATURE = "Ansible managed: vpcnet.cni.pool"
_RELOAD_SECONDS = 120


def changes(tables: Sequence[Table], packets: Sequence[Packet], *, open_firewall: bool) -> list[Change]:
    own = [table for table in tables if owners.is_firewalld(table)]  # with iptables, it has one for each family
    if not open_firewall:
        return _close(own[0] if own else None)
    prefixes = samples.prefixes_of(packets)
    if not own or owners.has_our_policies(own[0], prefixes):
        return []
    for table in own:
        if any(chains.drops(table, hooked, packets) for hooked in table.policies):
            return _open(own[0], prefixes)
    return []


def _open(table: Table, prefixes: Sequence[str]) -> list[Change]:
    unsaved = _unsaved()
    if unsaved:
        raise KernelError(
            f"opening firewalld takes a reload, and its running and permanent settings differ in {unsaved}: "
            "run `firewall-cmd --runtime-to-permanent` or `firewall-cmd --reload` first"
        )
    zone = owners.firewalld_zone(table) or ZONE  # a link can be in one zone only
    files = {_POLICY_FILES[POLICY_OUT]: _policy(zone, "ANY"), _POLICY_FILES[POLICY_IN]: _policy("ANY", zone)}
    zones = {prefix: owners.firewalld_zone(table, prefix) for prefix in prefixes}
    pods_have_a_zone = all(zones[prefix] for prefix in prefixes if prefix != LINK_PREFIX)
    if zone == ZONE and not (_is_ours(_ZONE_FILE) and pods_have_a_zone):
        in_our_zone = [prefix for prefix in prefixes if zones[prefix] in ("", ZONE)]
        files = {_ZONE_FILE: _zone(in_our_zone), **files}
    for path in files:
        if path.exists() and not _is_ours(path):
            raise KernelError(f"{path} is somebody else's, and opening firewalld needs that name: rename it")
    return [Change("let containers' traffic through firewalld, and reload it", partial(_write, files))]


def _close(table: Table | None) -> list[Change]:
    if not _our_files():
        return []
    summary = "take our zone and policies out of firewalld"
    if table is None:
        return [Change(summary, partial(_delete, [], is_running=False))]
    unsaved = _unsaved()
    if not unsaved:
        return [Change(summary, partial(_delete, ["--reload"], is_running=True))]
    warning = (
        f"firewalld keeps our policies until you reload it, since a reload would change your settings in {unsaved}"
    )
    return [Change(summary, partial(_delete, _unbinding(table), is_running=True), warning=warning)]


def _unbinding(table: Table) -> list[str]:
    """The arguments that take the containers' links out of our zone with no reload, if any are in it."""
    removals = []
    for prefix in (LINK_PREFIX, *link_names.POD_PREFIXES):
        if owners.firewalld_zone(table, prefix) == ZONE:
            removals.append(f"--remove-interface={prefix}+")
    return [f"--zone={ZONE}", *removals] if removals else []


def _write(files: Mapping[Path, bytes]) -> None:
    for path, content in files.items():
        write_atomically(path, content)
    _command("--reload")


def _delete(command: Sequence[str], *, is_running: bool) -> None:
    for path in _our_files():
        if is_running and path.suffix == ".xml":
            # Or it would remember the file until a reload. It refuses one that it has not read yet.
            kind = "zone" if path == _ZONE_FILE else "policy"
            with suppress(KernelError):
                _command("--permanent", f"--delete-{kind}={path.stem}")
    for path in _our_files():
        path.unlink()
    if command:
        _command(*command)


def _our_files() -> list[Path]:
    """firewalld keeps a copy of each file that it rewrites or deletes."""
    candidates = []
    for path in (*_POLICY_FILES.values(), _ZONE_FILE):
        candidates += [path, path.with_suffix(".xml.old")]
    return [path for path in candidates if _is_ours(path)]


def _is_ours(path: Path) -> bool:
    return path.is_file() and _SIGNATURE.encode() in path.read_bytes()


def _policy(ingress: str, egress: str) -> bytes:
    zones = f'  <ingress-zone name="{ingress}"/>\n  <egress-zone name="{egress}"/>\n'
    return f'<policy target="ACCEPT">\n  <description>{_SIGNATURE}</description>\n{zones}</policy>\n'.encode()


def _zone(prefixes: Sequence[str]) -> bytes:
    """A copy of the default zone, where the links have been so far, so that they reach no more or less of the host."""
    default = _command("--get-default-zone")
    path = _command("--permanent", f"--path-zone={default}")
    try:
        zone = ElementTree.parse(path).getroot()
    except (OSError, ElementTree.ParseError) as error:
        raise KernelError(f"cannot read firewalld's default zone in {path}: {error}") from error
    zone[:] = [part for part in zone if part.tag not in ("short", "description", "interface", "source", "masquerade")]
    ElementTree.SubElement(zone, "description").text = _SIGNATURE
    for prefix in prefixes:
        ElementTree.SubElement(zone, "interface", name=f"{prefix}+")
    ElementTree.indent(zone)
    return ElementTree.tostring(zone, encoding="unicode").encode() + b"\n"


def _unsaved() -> str:
    """The operator's zones, policies and direct rules that a reload would change, in words."""
    differing = set()
    for listing in ("--list-all-zones", "--list-all-policies"):
        in_only_one = _settings(listing) ^ _settings("--permanent", listing)
        differing |= {name for name, words in in_only_one}
    direct = ("--direct", "--get-all-rules")
    if set(_command(*direct).splitlines()) != set(_command("--permanent", *direct).splitlines()):
        differing.add("the direct rules")
    return ", ".join(sorted(differing - {ZONE, *_POLICY_FILES}))


def _settings(*listing: str) -> set[tuple[str, frozenset[str]]]:
    """Each line's words, with the name of its zone or policy. A reload keeps the links' zones, so they are left out."""
    found = set()
    name = ""
    for line in _command(*listing).splitlines():
        words = line.split()
        if not words:
            continue
        if not line[0].isspace():
            name = words[0]
        elif words[0] != "interfaces:":
            found.add((name, frozenset(words)))
    return found


def _command(*arguments: str) -> str:
    return programs.run("firewall-cmd", *arguments, seconds=_RELOAD_SECONDS).strip()
