"""Settings as people type them, and the parsers behind every door."""

import json
import os

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from unit.strategies import INTERFACES, MACS, seeded

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput
from ansible_collections.vpcnet.cni.plugins.module_utils._core.kernel import sysctl
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.settings import Settings
from ansible_collections.vpcnet.cni.plugins.module_utils._core.runtimes.cni import protocol
from ansible_collections.vpcnet.cni.plugins.module_utils._core.runtimes.cni import verbs as cni_verbs
from ansible_collections.vpcnet.cni.plugins.module_utils._core.tuning import host, options, precedence, values
from ansible_collections.vpcnet.cni.plugins.module_utils._core.tuning import settings as rules

WORDS = ["sysctl", "mac", "MTU", "txQLen", "promisc", "args", "cni", "runtimeConfig", "interfaces", "enis", "net.a"]
documents = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=6),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=3),
    max_leaves=6,
)
pieces = st.lists(st.sampled_from(["net", ".", "..", "/", "IFNAME", "kernel", "\0", "\\", "\ud800"]), max_size=7)


def typed(text):
    return options.parse(yaml.safe_load(text), "eth0", "the task")


@pytest.mark.parametrize("text", ["1", '"1"', "true", "yes", "'True'", "' 1 '", "[1]"])
def test_each_way_to_type_one_means_one(text):
    assert [each.value for each in typed(f"sysctl: {{net.ipv4.ip_forward: {text}}}").sysctls] == ["1"]


@pytest.mark.parametrize(
    ("text", "attributes"),
    [
        ("mac: 02:AA:BB:CC:DD:EE", {"mac": "02:aa:bb:cc:dd:ee"}),
        ("mac: '12:34:56:12:34:56'", {"mac": "12:34:56:12:34:56"}),
        ("mac: 02:00:00:00:00:01", {"mac": "02:00:00:00:00:01"}),
        ("mac: 02aabbccddee", {"mac": "02:aa:bb:cc:dd:ee"}),
        ("{mtu: '1400', txQLen: 0}", {"mtu": 1400, "txqlen": 0}),
        ("{promisc: 'no', allmulti: 1}", {"promisc": False, "allmulti": True}),
        ("{mtu: 0, mac: '', promisc: null}", {}),
    ],
)
def test_attributes_as_typed_give_the_clean_result(text, attributes):
    assert typed(text).attributes == attributes


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("mac: 12:34:56:12:34:56", "reads a MAC address of digits alone as a number, so quote it"),
        ("mac: 020000000001", "quote it"),
        ("mac: '00:00:00:00:00:00'", "zero address"),
        ("mtu: true", "mtu is True"),
        ("mtu: 1400.5", "whole number"),
        ("promisc: maybe", "true or false"),
        ("promiscuous: true", "unknown key 'promiscuous'"),
        ("net.core.somaxconn: 1", "put it under sysctl"),
        ("{txqlen: 1, txQLen: 2}", "two ways"),
        ("sysctl: [net.core.somaxconn=1]", "must be a dictionary"),
        ("sysctl: {net.core.somaxconn: }", "has no value"),
        ("sysctl: {net.core: {somaxconn: 1}}", "string or a whole number"),
        ("sysctl: {net.core.somaxconn: 1.5}", "string or a whole number"),
        ("sysctl: {vm.swappiness: 1}", "not under net"),
    ],
)
def test_what_cannot_be_meant_is_refused_with_its_cause(text, cause):
    with pytest.raises(InvalidInput, match=cause):
        typed(text)


@pytest.mark.parametrize(
    ("name", "wanted", "found", "same"),
    [
        ("tcp_rmem", "1 2", "1\t2\t3", True),
        ("tcp_rmem", "1 2 3 4", "1\t2\t3", False),
        ("somaxconn", "010", "8", True),
        ("somaxconn", "010", "10", False),
        ("somaxconn", "1001", "1004", False),
        ("retrans_time_ms", "1001", "1004", True),
        ("retrans_time_ms", "1001", "1020", False),
        ("ip_local_reserved_ports", "81,80", "80-81", True),
        ("ip_local_reserved_ports", "80", "80-81", False),
        ("ip_local_reserved_ports", "", "80", False),
        ("tcp_congestion_control", "bbr", "cubic", False),
    ],
)
def test_values_are_compared_as_the_kernel_reads_them(name, wanted, found, same):
    assert values.satisfies(f"net/x/{name}", wanted, found) is same


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("enis: {mac: '02:00:00:00:00:01'}", "the VPC drops frames"),
        ("enis: {mtu: 1400}", "one owner, vpcnet_mtu"),
        ("enis: {sysctl: {net.core.somaxconn: 1}}", "lacks IFNAME"),
        ("sysctl: {net.ipv4.conf.IFNAME.rp_filter: 1}", "no interface is named"),
        ("interfaces: {a/b: {mtu: 1400}}", "1 to 15 bytes"),
        ("mtu: 1400", "use sysctl, interfaces, enis"),
        ("{sysctl: {net.a.e0: 1}, interfaces: {e0: {sysctl: {net.a.IFNAME: 2}}}}", "two values"),
    ],
)
def test_host_settings_that_cannot_work_are_refused(text, cause):
    with pytest.raises(InvalidInput, match=cause):
        host.parse(yaml.safe_load(text))


def test_a_named_interface_wins_over_the_settings_of_every_eni():
    general = {"txqlen": 5, "allmulti": True, "sysctl": {"net.a.IFNAME": 1}}
    wanted = host.parse({"enis": general, "interfaces": {"eth1": {"txqlen": 7, "sysctl": {"net/a/eth1": 2}}}})
    found = {
        name: (each.txqlen, each.allmulti, each.sysctls[0].value)
        for name, each in wanted.targets(["eth0", "eth1"]).items()
    }
    assert found == {"eth0": (5, True, "1"), "eth1": (7, True, "2")}


def prepare(config, cni_args):
    names = {"CNI_COMMAND": "CHECK", "CNI_CONTAINERID": "c", "CNI_NETNS": "/n", "CNI_IFNAME": "eth0"}
    data = json.dumps({"cniVersion": "1.0.0", "name": "n", **config}).encode()
    return cni_verbs.network_for(protocol.parse_request({**names, "CNI_ARGS": cni_args}, data), Settings()).tuning


def test_the_main_plugin_minds_unknown_cni_args_only_with_a_tuning_object():
    assert not prepare({}, "POD=web;")
    assert prepare({}, "POD=web;MAC=02:00:00:00:00:07").mac == "02:00:00:00:00:07"
    assert prepare({"tuning": {"mtu": 1400}, "args": {"cni": {"mtu": 1300}}}, "IgnoreUnknown=1;POD=web").mtu == 1300
    with pytest.raises(InvalidInput, match="unknown key 'POD'"):
        prepare({"tuning": {"mtu": 1400}}, "POD=web")


@settings(seeded, max_examples=300)
@given(pieces, pieces)
def test_no_key_or_name_leads_outside_the_network_sysctls(key, name):
    try:
        path = rules.path_of("net" + "".join(key), "".join(name[:2]))
    except InvalidInput:
        return
    assert os.path.normpath(f"/proc/sys/{path}") == f"/proc/sys/{path}"
    assert path.startswith("net/")


@seeded
@given(st.lists(st.text("az4_-", min_size=1, max_size=6), min_size=1, max_size=3), st.sampled_from("./"), INTERFACES)
def test_a_valid_key_leads_to_its_own_file_and_an_interfaces_name_stays_whole(parts, separator, name):
    assert rules.path_of(separator.join(["net", *parts]), name) == "/".join(["net", *parts])
    assert rules.path_of(separator.join(["net", "IFNAME", *parts]), name) == "/".join(["net", name, *parts])


@pytest.mark.parametrize("path", ["kernel/ostype", "net/../kernel/ostype", "/proc/sys/net/x", "network/x", "net"])
def test_the_kernel_adapter_checks_paths_itself(path):
    with pytest.raises(InvalidInput, match="not under net"):
        sysctl.read(path)


@seeded
@given(documents)
def test_any_document_is_understood_or_refused_cleanly(document):
    for parse in (
        lambda: options.parse(document, "eth0", "x"),
        lambda: precedence.resolve(options.mapping(document, "x"), options.mapping(document, "x"), "", "eth0"),
        lambda: host.parse(document).targets(["eth0"]).get("", rules.Tuning()),
    ):
        try:
            tuning = parse()
        except InvalidInput:
            continue
        assert all(each.path.startswith("net/") and each.value.strip() for each in tuning.sysctls)
        assert tuning.mtu is None or 68 <= tuning.mtu < 2**31


@seeded
@given(
    st.dictionaries(st.sampled_from(["net.core.somaxconn", "net/ipv4/tcp_fin_timeout"]), st.integers(0, 2**31)),
    st.fixed_dictionaries(
        {},
        optional={
            "mac": MACS,
            "mtu": st.integers(68, 2**31 - 1),
            "promisc": st.booleans(),
            "allmulti": st.booleans(),
            "txQLen": st.integers(0, 2**32 - 1),
        },
    ),
)
def test_a_valid_document_is_understood_at_every_door(sysctls, attributes):
    document = {"sysctl": sysctls, **attributes}
    of_host = host.parse({"interfaces": {"eth0": document}})
    for tuning in (
        options.parse(document, "eth0", "x"),
        precedence.resolve(document, {}, "", "eth0"),
        precedence.resolve({}, {"args": {"cni": document}}, "", "eth0"),
        of_host.targets(["eth0"]).get("eth0", rules.Tuning()),
    ):
        assert tuning.attributes == {name.lower(): value for name, value in attributes.items()}
        assert {each.key: each.value for each in tuning.sysctls} == {key: str(sysctls[key]) for key in sysctls}


@seeded
@given(st.lists(st.sampled_from(["MAC", "=", ";", "IgnoreUnknown", "1", "x"]), max_size=8).map("".join))
def test_cni_args_that_pass_strictly_mean_the_same_leniently(text):
    lenient = precedence.mac_of(text, strict=False)
    try:
        assert precedence.mac_of(text) == lenient
    except InvalidInput as error:
        assert "CNI_ARGS" in str(error)


@seeded
@given(st.just("") | MACS, st.sampled_from([[], ["IgnoreUnknown=0"], ["IgnoreUnknown=True", "POD=web"]]), st.data())
def test_valid_cni_args_give_their_mac_in_any_order(mac, others, data):
    text = ";".join(data.draw(st.permutations([*others, f"MAC={mac}"] if mac else others)))
    assert precedence.mac_of(text) == precedence.mac_of(text, strict=False) == mac


@seeded
@given(st.binary(min_size=5, max_size=5), st.sampled_from([(":",), ("-",), (".", 2), ()]), st.booleans())
def test_every_spelling_of_a_mac_is_the_same_mac(tail, style, upper):
    address = b"\x02" + tail
    text = address.hex(*style)
    assert rules.parse_mac(text.upper() if upper else text) == address.hex(":")


@seeded
@given(st.integers(0, 2**64), st.sampled_from(["{}", "0x{:x}", "0{:o}", " {}\n"]), st.text(max_size=8))
def test_a_number_equals_itself_in_any_base_and_junk_equals_no_port(number, style, junk):
    assert values.satisfies("net/a", style.format(number), str(number))
    assert not values.satisfies("net/a", style.format(number), str(number + 1))
    assert not values.satisfies("net/ip_local_reserved_ports", junk + "z", "80")
