"""The settings of a node and of its pools, and their validation."""

from __future__ import annotations

import dataclasses
import difflib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ..errors import InvalidInput
from ..ip_addresses import IPV4, IPV6, IPV6_MINIMUM_MTU, order, within
from . import pool_names
from .addresses import PREFIX_SIZE, enclosing
from .link_names import POD_PREFIXES
from .option_types import (
    ANY_CIDRS,
    CIDRS,
    GROUPS,
    IP_FAMILIES,
    LISTEN,
    MAPPING,
    MARK_MASK,
    NAMESPACES,
    SUBNETS,
    SWITCH,
    TAGS,
    OptionType,
    choice,
    text,
    whole,
)
from .reserved.entries import RESERVED_ADDRESSES, ReservedAddress
from .tags import DEFAULT_POOL

TARGETS = ("warm_ip_target", "minimum_ip_target", "warm_prefix_target", "warm_eni_target")
_OF_THE_WARM_POOL = ("mode", "selection", "policy", *TARGETS, "max_idle_addresses", "max_deviation", "release_delay")
# Each pool needs an ENI, and no instance has nearly so many. But a fleet may declare more than one node uses.
MOST_POOLS = 64


def _option(kind: OptionType, default: object = None) -> Any:
    return field(default=default, metadata={"type": kind})


@dataclass(frozen=True)
class PoolSettings:
    """The options that each pool has for itself."""

    mode: str = _option(choice("secondary", "prefix", "auto"), "secondary")
    selection: str = _option(choice("lowest_device", "fullest", "spread", "random", "aws_node"), "lowest_device")
    policy: str | None = _option(choice("fixed", "auto"))
    warm_ip_target: int | None = _option(whole(0))
    minimum_ip_target: int | None = _option(whole(0))
    warm_prefix_target: int | None = _option(whole(0))
    warm_eni_target: int | None = _option(whole(0))
    max_idle_addresses: int | None = _option(whole(0))
    max_deviation: int = _option(whole(0), 0)
    release_delay: int = _option(whole(0), 0)
    max_eni: int | None = _option(whole(1))
    max_addresses: int | None = _option(whole(1))
    subnets: tuple[str | Mapping[str, str], ...] = _option(SUBNETS, ())  # each an id, or the tags to match
    security_groups: tuple[str, ...] = _option(GROUPS, ())
    tags: Mapping[str, str] = field(default_factory=dict, metadata={"type": TAGS})
    use_primary_eni: bool | None = _option(SWITCH)
    prefix_fallback: bool = _option(SWITCH, True)
    # Only a named pool has these.
    namespaces: tuple[str, ...] = _option(NAMESPACES, ())
    tuning: Mapping[str, Any] = field(default_factory=dict, metadata={"type": MAPPING})  # as the user wrote it

    @property
    def prefixes(self) -> bool:
        return self.mode == "prefix"

    @property
    def auto_mode(self) -> bool:
        return self.mode == "auto"

    @property
    def may_use_primary_eni(self) -> bool:
        return self.use_primary_eni is not False

    @property
    def auto(self) -> bool:
        return self.policy == "auto" or (self.policy is None and not self.targets)

    @property
    def targets(self) -> tuple[str, ...]:
        """The names of the targets that are set."""
        return tuple(name for name in TARGETS if getattr(self, name) is not None)

    @property
    def has_ip_target(self) -> bool:
        return bool(self.warm_ip_target or self.minimum_ip_target)

    @property
    def keeps_addresses(self) -> bool:
        """Whether a target asks for addresses while no container uses the pool."""
        if self.auto or self.has_ip_target:
            return self.has_ip_target
        return self.prefixes or self.warm_eni_target is not None or not self.targets

    def allows_another_lease(self, leased: int) -> bool:
        return self.max_addresses is None or leased < self.max_addresses


@dataclass(frozen=True)
class Settings:
    """The node's own options, and its pools'. Users give the default pool's beside the node's own.

    An option is declared here or in PoolSettings, and described in plugins/doc_fragments/pool.py. The modules' argument
    specs follow from the two classes, and `make docs` writes the role pool's variables from them.
    """

    pools: Mapping[str, PoolSettings] = field(default_factory=lambda: {DEFAULT_POOL: PoolSettings()})
    ip_families: tuple[str, ...] = _option(IP_FAMILIES, (IPV4,))
    cooldown: int = _option(whole(0), 30)
    exclude_addresses: tuple[str, ...] = _option(CIDRS, ())
    adopt_addresses: tuple[str, ...] = _option(ANY_CIDRS, ())
    reserved_addresses: tuple[ReservedAddress, ...] = _option(RESERVED_ADDRESSES, ())
    tcp_established_timeout: int | None = _option(whole(60, 432_000))
    udp_stream_timeout: int | None = _option(whole(60, 180))
    udp_timeout: int | None = _option(whole(30, 60))
    ena_express: bool | None = _option(SWITCH)
    ena_express_udp: bool | None = _option(SWITCH)
    fleet: str = _option(
        text(r"[^*?\\]{1,256}", "use up to 256 characters, without the filter wildcards *, ? and \\"), "default"
    )
    refill: str = _option(choice("node", "controller"), "node")
    mtu: int | None = _option(whole(576, 9001))
    link_prefix: str | None = _option(choice(*POD_PREFIXES))
    mark_mask: int | None = _option(MARK_MASK)
    snat: bool = _option(SWITCH, True)
    snat_exclude_cidrs: tuple[str, ...] = _option(CIDRS, ())
    source_guard: bool = _option(SWITCH, True)
    metadata_guard: bool | None = _option(SWITCH)
    open_firewall: bool = _option(SWITCH, False)
    metrics_textfile: str | None = _option(text(r"/.*\.prom", "use an absolute path that ends in .prom"))
    metrics_listen: str | None = _option(LISTEN)
    region: str | None = _option(text(r"[a-z0-9-]+", "use a name such as eu-west-1"))
    profile: str | None = _option(text(r".+", "use the name of a profile"))
    endpoint_url: str | None = _option(
        text(r"https?://[^@\s]+", "use an http:// or https:// URL without a user name or password")
    )

    @property
    def default_pool(self) -> PoolSettings:
        return self.pools[DEFAULT_POOL]

    @property
    def named_pools(self) -> dict[str, PoolSettings]:
        return {name: pool for name, pool in self.pools.items() if name != DEFAULT_POOL}

    @cached_property
    def reserved(self) -> dict[str, ReservedAddress]:
        return {entry.address: entry for entry in self.reserved_addresses}

    @cached_property
    def around_reserved(self) -> frozenset[str]:
        """The blocks that would have a reserved address. The warm pool serves nobody from one, and returns it."""
        return frozenset(cidr for address in self.reserved for cidr in enclosing(address))

    @cached_property
    def reserved_by_pool(self) -> dict[str, list[int]]:
        """The addresses as numbers, in order."""
        found: dict[str, list[int]] = {}
        for entry in self.reserved_addresses:
            found.setdefault(entry.pool, []).append(order(entry.address))
        return found

    @cached_property
    def reserved_by_owner(self) -> dict[str, list[ReservedAddress]]:
        found: dict[str, list[ReservedAddress]] = {}
        for entry in self.reserved_addresses:
            if entry.owner:
                found.setdefault(entry.owner, []).append(entry)
        return found

    def pool_listing(self, namespace: str) -> str | None:
        return next((name for name, pool in self.pools.items() if namespace in pool.namespaces), None)

    @property
    def ipv4(self) -> bool:
        return IPV4 in self.ip_families

    @property
    def ipv6(self) -> bool:
        return IPV6 in self.ip_families

    def with_default_pool(self, **changes: Any) -> Settings:
        return replace(self, pools={**self.pools, DEFAULT_POOL: replace(self.default_pool, **changes)})

    def as_options(self) -> dict[str, Any]:
        """The options that parse() turns into these settings."""
        named = {}
        for name, pool in self.named_pools.items():
            given, unset = _values(pool, _NAMED_OPTIONS), _values(PoolSettings(), _NAMED_OPTIONS)
            named[name] = {option: value for option, value in given.items() if value != unset[option]}
        options = {**_values(self.default_pool, _DEFAULT_OPTIONS), **_values(self, _NODE_OPTIONS), "pools": named}
        return {**options, "reserved_addresses": [entry.as_options() for entry in self.reserved_addresses]}


def _values(settings: Settings | PoolSettings, options: Mapping[str, OptionType]) -> dict[str, Any]:
    found = {name: getattr(settings, name) for name in options}
    return {name: list(value) if isinstance(value, tuple) else value for name, value in found.items()}


def _options_of(kind: type, *but: str) -> dict[str, OptionType]:
    fields = dataclasses.fields(kind)
    return {each.name: each.metadata["type"] for each in fields if each.metadata and each.name not in but}


def _named_pools(option: str, value: object) -> dict[str, PoolSettings]:
    if not isinstance(value, Mapping):
        raise InvalidInput(f"{option} is {value!r:.80}: use a mapping from each pool's name to its options")
    if len(value) > MOST_POOLS:
        raise InvalidInput(f"{option} has {len(value)} entries: declare at most {MOST_POOLS}")
    pools = {}
    for typed, options in value.items():
        name = pool_names.parse_new(option, typed)
        if name in pools:
            raise InvalidInput(f"{option} has {name} twice: remove one")
        with about(name):
            pools[name] = _named_pool({} if options is None else options)
    return dict(sorted(pools.items()))


def _named_pool(options: object) -> PoolSettings:
    if not isinstance(options, Mapping):
        raise InvalidInput(f"its options are {options!r:.80}: use a mapping, such as security_groups: [sg-0123]")
    for name in options:
        if name in OPTIONS and name not in _NAMED_OPTIONS:
            raise InvalidInput(f"{name} is an option of the whole node: set it outside pools")
    for name in ("security_groups", "subnets", "namespaces"):
        # A lookup that found nothing must not leave the pool with the node's groups, or open to every namespace.
        if name in options and not (options[name] and _NAMED_OPTIONS[name].read(name, options[name])):
            raise InvalidInput(f"{name} is empty: give at least one, or leave the option out")
    return PoolSettings(**_read(options, _NAMED_OPTIONS))


_DEFAULT_OPTIONS = _options_of(PoolSettings, "namespaces", "tuning")
_NAMED_OPTIONS = _options_of(PoolSettings, "use_primary_eni")
_NODE_OPTIONS = _options_of(Settings)
OPTIONS: Mapping[str, OptionType] = {
    **_DEFAULT_OPTIONS,
    **_NODE_OPTIONS,
    "pools": OptionType({"type": "dict"}, _named_pools),
}


def in_pool(name: str, message: str) -> str:
    """A message about the default pool needs no name."""
    return message if name == DEFAULT_POOL else f"pool {name}: {message}"


@contextmanager
def about(name: str) -> Iterator[None]:
    """Name the pool in a refusal."""
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(in_pool(name, str(error))) from None


def picked_from(params: Mapping[str, Any]) -> Settings:
    """Of a task's parameters, which hold other things too."""
    return parse({name: params.get(name) for name in OPTIONS})


def parse(options: Mapping[str, Any]) -> Settings:
    """None, and empty text, mean the default."""
    values = _read(options, OPTIONS)
    default = PoolSettings(**{name: value for name, value in values.items() if name in _DEFAULT_OPTIONS})
    of_node = {name: value for name, value in values.items() if name in _NODE_OPTIONS}
    settings = Settings({DEFAULT_POOL: default, **values.get("pools", {})}, **of_node)
    for name, pool in settings.pools.items():
        with about(name):
            _check_pool(settings, pool)
    _check_namespaces(settings)
    _check_node(settings)
    _check_reserved(settings)
    return settings


def _read(options: Mapping[str, Any], known: Mapping[str, OptionType]) -> dict[str, Any]:
    values = {}
    for name, value in options.items():
        if name not in known:
            nearest = difflib.get_close_matches(str(name).removeprefix("vpcnet_"), known, 1)
            remedy = f"write {nearest[0]}" if nearest else "remove it"
            raise InvalidInput(f"{name} is not a pool option: {remedy}")
        if value is not None and value != "":
            values[name] = known[name].read(name, value)
    return values


def overridden(settings: Settings) -> list[str]:
    """A warning for each option that another leaves without effect."""
    return [in_pool(name, found) for name, pool in settings.pools.items() for found in _overridden(settings, pool)]


def _overridden(settings: Settings, pool: PoolSettings) -> list[str]:
    if not settings.ipv4:
        given = [name for name in _OF_THE_WARM_POOL if getattr(pool, name) != getattr(PoolSettings, name)]
        return [f"{name} has no effect without ipv4 in ip_families, since IPv6 needs no warm pool" for name in given]
    found = []
    for name in ("warm_prefix_target", "warm_eni_target"):
        if name in pool.targets and pool.has_ip_target:
            found.append(f"{name} has no effect while warm_ip_target or minimum_ip_target is set")
    if pool.max_idle_addresses is not None:
        if not pool.auto:
            found.append("max_idle_addresses has no effect with fixed targets")
        elif (pool.minimum_ip_target or 0) > pool.max_idle_addresses:
            found.append("max_idle_addresses gives way to minimum_ip_target while few addresses are leased")
    return found


def _check_pool(settings: Settings, pool: PoolSettings) -> None:
    if pool.warm_prefix_target and not pool.prefixes:
        raise InvalidInput("warm_prefix_target needs mode: prefix; set that mode, or use warm_ip_target")
    if pool.warm_eni_target is not None and pool.prefixes:
        raise InvalidInput("warm_eni_target needs mode: secondary; in prefix mode use warm_prefix_target")
    if pool.warm_eni_target is not None and pool.auto_mode:
        raise InvalidInput("warm_eni_target needs mode: secondary; in auto mode use warm_ip_target, or no target")
    others = [name for name in pool.targets if name != "minimum_ip_target"]
    if pool.policy == "auto" and others:
        raise InvalidInput(f"policy: auto takes no target but minimum_ip_target: remove {', '.join(others)}")
    if settings.refill == "controller" and pool.auto and settings.ipv4:
        raise InvalidInput("refill: controller needs fixed targets: set one, such as minimum_ip_target")
    if pool.prefixes and pool.max_addresses is not None and pool.max_addresses < PREFIX_SIZE:
        raise InvalidInput(f"max_addresses is {pool.max_addresses}: one prefix needs at least {PREFIX_SIZE}")
    if not pool.may_use_primary_eni and pool.max_eni == 1:
        raise InvalidInput("max_eni: 1 with use_primary_eni: false leaves no ENI for containers: raise max_eni")


def _check_namespaces(settings: Settings) -> None:
    pool_of: dict[str, str] = {}
    for name, pool in settings.pools.items():
        for namespace in pool.namespaces:
            if pool_of.setdefault(namespace, name) != name:
                both = f"{pool_of[namespace]} and {name}"
                raise InvalidInput(f"the pools {both} both list the namespace {namespace}: take it out of one")


def _check_node(settings: Settings) -> None:
    if settings.ipv6 and settings.mtu is not None and settings.mtu < IPV6_MINIMUM_MTU:
        raise InvalidInput(f"mtu is {settings.mtu}, and IPv6 needs {IPV6_MINIMUM_MTU}: raise it, or leave ipv6 out")
    if settings.ena_express_udp and not settings.ena_express:
        raise InvalidInput("ena_express_udp needs ena_express: set that to true too")


def _check_reserved(settings: Settings) -> None:
    if settings.reserved_addresses and not settings.ipv4:
        raise InvalidInput("reserved_addresses needs ipv4 in ip_families: add that, or leave the list out")
    if settings.reserved_addresses and settings.refill == "controller":
        raise InvalidInput("reserved_addresses needs refill: node, since a start fetches its address from EC2")
    for entry in settings.reserved_addresses:
        name = f"{entry.address} in reserved_addresses"
        if entry.pool not in settings.pools:
            raise InvalidInput(f"{name} has the pool {entry.pool}: choose one of {', '.join(settings.pools)}")
        if within(entry.address, settings.exclude_addresses):
            raise InvalidInput(f"{name} is also in exclude_addresses, which no container may have: take it out there")
        namespace, slash, _rest = entry.owner.partition("/")
        if slash and (listing := settings.pool_listing(namespace)) not in (None, entry.pool):
            raise InvalidInput(
                f"{name} is for {entry.owner}, whose namespace has the pool {listing}: give it that pool"
            )
