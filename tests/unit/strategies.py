"""What the seeded property tests draw their inputs from."""

from dataclasses import fields

from hypothesis import settings
from hypothesis import strategies as st

from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.settings import PoolSettings, Settings

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=["too_slow"])

TEXT = st.text('ab@"\\[]{}=;/ \n\0é\ud800', max_size=8)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT


def documents(keys=TEXT, leaves=SCALARS):
    return st.recursive(leaves, lambda x: st.lists(x, max_size=3) | st.dictionaries(keys, x, max_size=3), max_leaves=6)


@st.composite
def spoiled(draw, original):
    at = draw(st.integers(0, len(original)))
    return original[:at] + draw(st.binary(max_size=4)) + original[at + draw(st.integers(0, 4)) :]


# What follows is valid by the documented rules, so a parser must accept it.
IDENTIFIERS = st.builds(str.__add__, st.sampled_from("aZ0"), st.text("aZ0_.-", max_size=20))
INTERFACES = st.builds(str.__add__, st.sampled_from("eé0"), st.text("eZ0_.-@", max_size=13))
IPV4 = st.ip_addresses(network="10.0.0.0/8").map(str)
IPV6 = st.ip_addresses(network="2001:db8::/32").map(str)
MACS = st.binary(min_size=5, max_size=5).map(lambda tail: (b"\x02" + tail).hex(":"))
# None of these options restricts another. Each value is as the settings hold it.
POOL_OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "mode": st.sampled_from(["secondary", "prefix"]),
        "ip_families": st.sampled_from([("ipv4",), ("ipv6",), ("ipv4", "ipv6"), ("ipv6", "ipv4")]),
        "selection": st.sampled_from(["lowest_device", "fullest", "spread", "random", "aws_node"]),
        "warm_ip_target": st.integers(0, 1000),
        "minimum_ip_target": st.integers(0, 1000),
        "cooldown": st.integers(0, 86400),
        "max_eni": st.integers(2, 15),
        "mtu": st.integers(1280, 9001),
        "udp_timeout": st.integers(30, 60),
        "use_primary_eni": st.booleans(),
        "snat": st.booleans(),
        "fleet": IDENTIFIERS,
        "exclude_addresses": IPV4.map(lambda address: (f"{address}/32",)),
        "subnets": st.sampled_from([("subnet-2", "subnet-1"), ({"tier": "pods"}, "subnet-0a")]),
        "security_groups": st.sampled_from([(), ("sg-1", "sg-f")]),
        "tags": st.dictionaries(IDENTIFIERS, st.text("a é:/", max_size=5), max_size=2),
        "mark_mask": st.sampled_from([0x1F, 0x7C, 0xF8000000]),
        "metrics_listen": st.builds("{}:{}".format, IPV4, st.integers(1, 65535)),
    },
)


def settings_of(options):
    """With these very values, which nothing has parsed."""
    names = {field.name for field in fields(PoolSettings)}
    of_pool = {name: value for name, value in options.items() if name in names}
    of_node = {name: value for name, value in options.items() if name not in names}
    return Settings(**of_node).with_default_pool(**of_pool)
