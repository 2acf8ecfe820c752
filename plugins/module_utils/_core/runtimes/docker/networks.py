"""Our networks in Docker, which keeps them in a store of its own. Nothing here starts a daemon that is stopped."""

from __future__ import annotations

import fcntl
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from ... import paths
from ...errors import InvalidInput
from ...files import write_atomically
from ...node import pool_choice
from . import engine
from .protocol import ANY_ADDRESS, DRIVER, NETWORK_OPTION

_LOCK = paths.RUN_DIR / "docker-networks.lock"
_CREATED = paths.STATE_DIR / "docker-has-networks"
_IDS = paths.STATE_DIR / "docker-network-ids"  # a file for each network of our driver, empty until pool_of() asks
_CREATION_SECONDS = 60.0


@dataclass(frozen=True)
class Network:
    id: str
    name: str
    driver: str
    is_ours: bool  # and not a user's own network with our driver
    has_our_addresses: bool = False  # its IPAM driver is ours
    options: Mapping[str, str] = field(default_factory=dict)
    ipam_options: Mapping[str, str] = field(default_factory=dict)

    def is_known_as(self, name_or_id: str) -> bool:
        return self.name == name_or_id or self.id.startswith(name_or_id)


def networks(*, prompt: bool = False) -> list[Network]:
    if not engine.running_pid():
        return []
    found = []
    for each in engine.call("GET", "/networks", prompt=prompt):
        has_our_addresses = each["IPAM"]["Driver"] == DRIVER
        options, of_ipam = each.get("Options") or {}, each["IPAM"]["Options"] or {}
        is_ours = each["Driver"] == DRIVER and has_our_addresses and NETWORK_OPTION in of_ipam
        found.append(Network(each["Id"], each["Name"], each["Driver"], is_ours, has_our_addresses, options, of_ipam))
    return found


def of_users() -> list[Network]:
    """Those that share the IPAM driver's USERS_POOL."""
    return [each for each in networks(prompt=True) if each.has_our_addresses and not each.is_ours]


def was_created() -> bool:
    """Whether Docker may have a network of ours. It can be asked only while it runs."""
    return _CREATED.exists()


def containers_on(network: Network) -> list[str]:
    """Their names."""
    return list(engine.names_on(network.id).values())


def count_of_our_driver(names_or_ids: Collection[str]) -> int:
    ours = [each for each in networks(prompt=True) if each.driver == DRIVER]
    return sum(any(map(each.is_known_as, names_or_ids)) for each in ours)


def is_the_only_one(network_id: str) -> bool:
    """Of our driver. This is known even while Docker starts, and answers nothing."""
    return [path.name for path in _IDS.glob("*")] == [network_id]


def pool_of(network_id: str) -> str:
    """The one that its options name, if any. It is noted, since Docker answers nothing while it starts."""
    path = _IDS / network_id
    with suppress(OSError):
        if (noted := path.read_text()).endswith("\n"):
            return noted.strip()
    found = engine.call("GET", f"/networks/{network_id}", prompt=True)
    pools = {pool_choice.named_in(each or {}) for each in (found["Options"], found["IPAM"]["Options"])} - {""}
    if len(pools) > 1:
        raise InvalidInput(f"the network {found['Name']} has the pools {' and '.join(sorted(pools))}: keep one")
    pool = "".join(pools)
    note(network_id)
    write_atomically(path, f"{pool}\n".encode())
    return pool


def note(network_id: str) -> None:
    _IDS.mkdir(exist_ok=True)
    (_IDS / network_id).touch()


def forget(network_id: str) -> None:
    (_IDS / network_id).unlink(missing_ok=True)


def note_all() -> None:
    """Docker does not repeat a call that the agent has missed."""
    listed = {each.id for each in networks() if each.driver == DRIVER}
    noted = {path.name: path for path in _IDS.glob("*")}
    for network_id in listed - noted.keys():
        note(network_id)
    for network_id in noted.keys() - listed:
        with suppress(FileNotFoundError):
            if time.time() > noted[network_id].stat().st_mtime + _CREATION_SECONDS:
                forget(network_id)


def create_missing(names: Callable[[], Collection[str]]) -> list[str]:
    """Returns those that it made. `names` is asked under the lock, so a network that a play has dropped stays away."""
    with _locked():
        wanted = names() if engine.running_pid() else ()
        if not wanted:
            return []
        present = {each.name for each in networks()}
        missing = [name for name in wanted if name not in present]
        for name in missing:
            paths.STATE_DIR.mkdir(mode=0o700, exist_ok=True)
            _CREATED.touch()
            ipam = {"Driver": DRIVER, "Config": [{"Subnet": ANY_ADDRESS}], "Options": {NETWORK_OPTION: name}}
            engine.call("POST", "/networks/create", {"Name": name, "Driver": DRIVER, "IPAM": ipam})
    return missing


def delete(name: str, *, disconnect: bool = False) -> None:
    with _locked():
        for network in networks():
            if network.name != name or not network.is_ours:
                continue
            if disconnect:
                for container in containers_on(network):
                    engine.call("POST", f"/networks/{network.id}/disconnect", {"Container": container, "Force": True})
            engine.call("DELETE", f"/networks/{network.id}")


@contextmanager
def _locked() -> Iterator[None]:
    """The agent and a play may both be at work, and an old Docker lets two networks have one name."""
    paths.RUN_DIR.mkdir(mode=0o700, exist_ok=True)
    with _LOCK.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
