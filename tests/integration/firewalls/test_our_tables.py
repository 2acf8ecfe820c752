"""Our own nftables tables in a real kernel: which edits count as drift, and which do not."""

import subprocess
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from unit.datapath.fake_kernel import repaired
from unit.datapath.nodes import two_enis

from ansible_collections.vpcnet.cni.plugins.module_utils._core import programs
from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.firewall import CHAINS
from ansible_collections.vpcnet.cni.plugins.module_utils._core.datapath.linux import nftables
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import KernelError

pytestmark = pytest.mark.usefixtures("sealed")

MAIN = repaired(two_enis()).nftables["ipv4"]
TABLES = [MAIN]
FOREIGN_RULES = st.sampled_from(["counter", "accept", 'drop comment "by hand"', 'accept comment "0123456789ab"'])
# Each example starts from an empty rule set, so they can share one namespace.
SEEDED = settings(
    max_examples=100,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def nft(script, *options):
    command = ["nft", *options, "--file", "-"]
    return subprocess.run(command, input=script, check=True, capture_output=True, text=True).stdout


def install_alone(table):
    nft("flush ruleset")
    nftables.install(table)


def is_intact(table):
    return nftables.digests().get(table.family) == table.digests


def handles(table):
    """From the text, so that the test does not lean on the reader that it tests."""
    lines = nft(f"list table {table.full_name}", "--handle").splitlines()
    return [line.split()[-1] for line in lines if " comment " in line]


def drawn_edit(draw, table):
    """A script that changes which rules the table has, or their order."""
    position = draw(st.integers(0, len(table.rules) - 1))
    chain, rule = table.rules[position]
    place = f"{table.full_name} {chain}"
    handle = handles(table)[position]
    same_rule = f'{rule} comment "{table.digests[position]}"'
    foreign_rule = draw(FOREIGN_RULES)
    edits = [
        f"delete rule {place} handle {handle}",
        f"insert rule {place} position {handle} {foreign_rule}",
        f"add rule {place} position {handle} {foreign_rule}",
        f"add rule {place} {same_rule}",
        f"replace rule {place} handle {handle} {foreign_rule}",
        f"replace rule {place} handle {handle} counter {rule}",
        f"add chain {table.full_name} theirs\nadd rule {table.full_name} theirs {foreign_rule}",
        f"flush chain {place}",
        f"flush table {table.full_name}",
        f"delete table {table.full_name}",
    ]
    if CHAINS.get(chain):  # no rule leads to a base chain
        edits += [f"flush chain {place}\ndelete chain {place}", f"add chain {place} {{ policy drop; }}"]
    if position and table.rules[position - 1][0] == chain:
        edits.append(f"delete rule {place} handle {handle}\ninsert rule {place} {same_rule}")
    return draw(st.sampled_from(edits))


def save_and_restore(table):
    saved = nft("list ruleset")
    nft(f"flush ruleset\n{saved}")


def renew_the_handles(table):
    rules = [line for line in table.script().splitlines() if line.startswith("add rule")]
    nft("\n".join([f"flush table {table.full_name}", *rules]))


def add_a_neighbour(table):
    nft("table inet vpcnet { chain steer { counter; }; }")


@SEEDED
@given(st.sampled_from(TABLES), st.data())
def test_any_edit_of_a_tables_rules_is_noticed_and_mended(table, data):
    install_alone(table)
    assert is_intact(table)
    nft(drawn_edit(data.draw, table))
    assert not is_intact(table)
    nftables.install(table)
    assert is_intact(table)


@settings(SEEDED, max_examples=25)
@given(st.sampled_from(TABLES), st.lists(st.sampled_from([save_and_restore, renew_the_handles, add_a_neighbour])))
def test_a_table_whose_rules_nobody_edited_is_intact(table, events):
    install_alone(table)
    for event in events:
        event(table)
    assert is_intact(table)


def test_what_a_counter_has_counted_is_no_drift():
    table = replace(MAIN, rules=(("guard_input", "counter"),))
    install_alone(table)
    subprocess.run(["sh", "-ec", "ip link set lo up; ping -c1 127.0.0.1"], check=True, capture_output=True)
    assert "packets 0" not in nft("list ruleset")
    assert is_intact(table)


@pytest.fixture(params=["as it is", "breaks off", "crashes"])
def json_of_tables(request, monkeypatch):
    """What nft 1.0.6 makes of a table with one flag depends on its heap, so each outcome is also staged."""
    real = programs.attempt

    def attempt(program, *arguments, **options):
        done = real(program, *arguments, **options)
        if arguments[:3] == ("--json", "list", "table") and '"flags": ' in done.stdout:
            done.stdout = done.stdout.partition('"flags": ')[0]
            done.returncode = -11 if request.param == "crashes" else 0
        return done

    if request.param != "as it is":
        monkeypatch.setattr(programs, "attempt", attempt)


def test_a_table_with_a_flag_is_read_whole(json_of_tables):
    nft("""
        table ip other { chain elsewhere { drop; }; }
        table ip theirs {
            flags dormant
            set hosts { type ipv4_addr; elements = { 10.0.0.9 }; }
            chain first { ip saddr @hosts drop comment "one"; accept comment "two"; }
            chain second { accept comment "three"; }
        }
    """)
    listing = nftables.read("ip theirs")
    assert listing.flags == ["dormant"]
    assert [each["elem"] for each in listing.of_kind("set")] == [["10.0.0.9"]]
    assert [chain["name"] for chain in listing.of_kind("chain")] == ["first", "second"]
    assert [rule["comment"] for rule in listing.of_kind("rule")] == ["one", "two", "three"]


@pytest.mark.parametrize("table", TABLES, ids=str)
def test_a_dormant_table_of_ours_is_noticed_and_woken(json_of_tables, table):
    install_alone(table)
    nft(f"add table {table.full_name} {{ flags dormant; }}")
    assert nftables.digests() == {table.family: ("",) * len(table.rules)}
    nftables.install(table)
    assert is_intact(table)
    assert "dormant" not in nft("list ruleset")


def test_somebody_elses_dormant_table_of_our_name_is_left_alone(json_of_tables):
    nft("table ip vpcnet { flags dormant; chain mine { counter; }; }")
    theirs = nft("list ruleset")
    assert nftables.digests() == {}
    with pytest.raises(KernelError, match="only somebody else's chains"):
        nftables.install(MAIN)
    assert nft("list ruleset") == theirs
