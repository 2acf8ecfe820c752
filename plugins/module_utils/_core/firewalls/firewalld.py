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
    table = next(filter(owners.is_firewalld, tables), None)
    if not open_firewall:
        return _close(table)
    prefixes = samples.prefixes_of(packets)
    if table is None or owners.has_our_policies(table, prefixes):
        return []
    own = filter(owners.is_firewalld, tables)  # with iptables as its back end, it has one for each family
    is_closed = any(chains.drops(each, hooked, packets) for each in own for hooked in each.policies)
    return _open(table, prefixes) if is_closed else []


def _open(table: Table, prefixes: Sequence[str]) -> list[Change]:
    if unsaved := _unsaved():
        raise KernelError(
            f"opening firewalld takes a reload, and its running and permanent settings differ in {unsaved}: "
            "run `firewall-cmd --runtime-to-permanent` or `firewall-cmd --reload` first"
        )
    zone = owners.firewalld_zone(table) or ZONE  # a link can be in one zone only
    files = {_POLICY_FILES[POLICY_OUT]: _policy(zone, "ANY"), _POLICY_FILES[POLICY_IN]: _policy("ANY", zone)}
    zones = {prefix: owners.firewalld_zone(table, prefix) for prefix in prefixes}
    if zone == ZONE and not (_is_ours(_ZONE_FILE) and all(zones[each] for each in prefixes if each != LINK_PREFIX)):
        files = {_ZONE_FILE: _zone([prefix for prefix in prefixes if zones[prefix] in ("", ZONE)]), **files}
    for path in files:
        if path.exists() and not _is_ours(path):
            raise KernelError(f"{path} is somebody else's, and opening firewalld needs that name: rename it")
    return [Change("let containers' traffic through firewalld, and reload it", partial(_write, files))]


def _close(table: Table | None) -> list[Change]:
    if not _our_files():
        return []
    command, warning = ["--reload"] if table else [], ""
    if table and (unsaved := _unsaved()):
        bound = [each for each in (LINK_PREFIX, *link_names.POD_PREFIXES) if owners.firewalld_zone(table, each) == ZONE]
        command = [f"--zone={ZONE}", *(f"--remove-interface={prefix}+" for prefix in bound)] if bound else []
        warning = (
            f"firewalld keeps our policies until you reload it, since a reload would change your settings in {unsaved}"
        )
    delete = partial(_delete, command, is_running=table is not None)
    return [Change("take our zone and policies out of firewalld", delete, warning=warning)]


def _write(files: Mapping[Path, bytes]) -> None:
    for path, content in files.items():
        write_atomically(path, content)
    _command("--reload")


def _delete(command: Sequence[str], *, is_running: bool) -> None:
    for path in _our_files():
        if is_running and path.suffix == ".xml":
            # Or it would remember the file until a reload. It refuses one that it has not read yet.
            with suppress(KernelError):
                _command("--permanent", f"--delete-{'zone' if path == _ZONE_FILE else 'policy'}={path.stem}")
    for path in _our_files():
        path.unlink()
    if command:
        _command(*command)


def _our_files() -> list[Path]:
    """firewalld keeps a copy of each file that it rewrites or deletes."""
    named = (*_POLICY_FILES.values(), _ZONE_FILE)
    return [path for each in named for path in (each, each.with_suffix(".xml.old")) if _is_ours(path)]


def _is_ours(path: Path) -> bool:
    return path.is_file() and _SIGNATURE.encode() in path.read_bytes()


def _policy(ingress: str, egress: str) -> bytes:
    zones = f'  <ingress-zone name="{ingress}"/>\n  <egress-zone name="{egress}"/>\n'
    return f'<policy target="ACCEPT">\n  <description>{_SIGNATURE}</description>\n{zones}</policy>\n'.encode()


def _zone(prefixes: Sequence[str]) -> bytes:
    """A copy of the default zone, where the links have been so far, so that they reach no more or less of the host."""
    path = _command("--permanent", f"--path-zone={_command('--get-default-zone')}")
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
        differing |= {name for name, words in _settings(listing) ^ _settings("--permanent", listing)}
    direct = ("--direct", "--get-all-rules")
    if set(_command(*direct).splitlines()) != set(_command("--permanent", *direct).splitlines()):
        differing.add("the direct rules")
    return ", ".join(sorted(differing - {ZONE, *_POLICY_FILES}))


def _settings(*listing: str) -> set[tuple[str, frozenset[str]]]:
    """Each line's words, with the name of its zone or policy. A reload keeps the links' zones, so they are left out."""
    found, name = set(), ""
    for line in filter(str.strip, _command(*listing).splitlines()):
        if not line[0].isspace():
            name = line.split()[0]
        elif line.split()[0] != "interfaces:":
            found.add((name, frozenset(line.split())))
    return found


def _command(*arguments: str) -> str:
    return programs.run("firewall-cmd", *arguments, seconds=_RELOAD_SECONDS).strip()
