"""Whatever a workload's author writes, it gets the pool that its true namespace and its network allow, or none."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from unit.strategies import seeded

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.settings import parse
from ansible_collections.vpcnet.cni.plugins.module_utils._core.runtimes.cni import protocol, verbs

often = settings(seeded, max_examples=600)
NAMESPACES = st.sampled_from(["default", "pay", "shop", "Pay", "payments"])
NAMED = ("payments", "back", "open")
POD, ALLOCATION = "ab" * 32, "0a1b2c3d-0000-4000-8000-0123456789ab"
REFUSED = None

# From each listed namespace to its pool.
LISTS = st.dictionaries(NAMESPACES, st.sampled_from(NAMED[:2]), max_size=3)
NETWORKS = st.sampled_from([None, "default", "unknown", *NAMED])
KEYS = st.sampled_from(["K8S_POD_NAMESPACE", "K8S_POD_NAME", "NOMAD_NAMESPACE", "NOMAD_ALLOC_ID", "POOL", "x"])
PLAIN = NAMESPACES | st.sampled_from(["", ALLOCATION.replace("0a", "ff")])
SMUGGLED = st.builds("{};{}={}".format, PLAIN, KEYS, PLAIN)
OF_A_JOB = st.dictionaries(KEYS | st.builds("{}={}".format, KEYS, PLAIN), PLAIN | SMUGGLED, max_size=4)


def node_with(lists):
    pools = {name: {} for name in NAMED}
    for namespace, name in lists.items():
        pools[name].setdefault("namespaces", []).append(namespace)
    return parse({"pools": pools})


def request(container, pairs, **config):
    variables = {"CNI_COMMAND": "ADD", "CNI_CONTAINERID": container, "CNI_NETNS": "/x", "CNI_IFNAME": "eth0"}
    variables["CNI_ARGS"] = ";".join(f"{key}={value}" for key, value in pairs)
    return protocol.parse_request(variables, json.dumps({"cniVersion": "1.0.0", "name": "net", **config}).encode())


def pool_for(lists, network, container, pairs, **config):
    try:
        return verbs.network_for(request(container, pairs, pool=network, **config), node_with(lists)).pool
    except InvalidInput:
        return REFUSED


def due(lists, network, namespace):
    if network == "unknown":
        return REFUSED
    if namespace in lists:
        return lists[namespace] if network in (None, lists[namespace]) else REFUSED
    return REFUSED if network in lists.values() else network or "default"


def of_nomad(namespace):
    return {"NOMAD_NAMESPACE": namespace, "NOMAD_ALLOC_ID": ALLOCATION, "NOMAD_JOB_ID": "job"}


@often
@given(LISTS, NETWORKS, NAMESPACES)
def test_an_honest_workload_gets_the_pool_that_is_its_due(lists, network, namespace):
    of_pod = {"IgnoreUnknown": 1, "K8S_POD_NAMESPACE": namespace, "K8S_POD_NAME": "web", "K8S_POD_UID": ALLOCATION}
    expected = due(lists, network, namespace)
    assert pool_for(lists, network, POD, of_pod.items()) == expected
    assert pool_for(lists, network, POD, [*of_pod.items(), *of_pod.items()]) == expected  # as Multus repeats them
    assert pool_for(lists, network, ALLOCATION, of_nomad(namespace).items()) == expected


@often
@given(LISTS, NETWORKS, NAMESPACES, OF_A_JOB, st.booleans(), st.randoms())
def test_no_argument_of_a_nomad_job_gets_it_another_pool(lists, network, namespace, own, is_old, random):
    pairs = list((own if is_old else own | of_nomad(namespace)).items())
    random.shuffle(pairs)
    got = pool_for(lists, network, ALLOCATION, pairs)
    assert got in (REFUSED, due(lists, network, namespace))
    assert got is REFUSED or not (is_old and lists)


@often
@given(LISTS, NETWORKS, NAMESPACES, KEYS, PLAIN)
def test_no_annotation_of_a_pod_gets_it_another_pool(lists, network, namespace, key, value):
    """Multus passes a pod's `cni-args` in the config, and appends its other requests to CNI_ARGS."""
    pairs = [("K8S_POD_NAMESPACE", namespace), (key, value)]
    annotated = {"args": {"cni": {key: value}}, "runtimeConfig": {"io.kubernetes.cri.pod-annotations": {key: value}}}
    assert pool_for(lists, network, POD, pairs, **annotated) in (REFUSED, due(lists, network, namespace))


@seeded
@given(LISTS, NETWORKS)
def test_podman_chooses_by_the_network_alone(lists, network):
    expected = REFUSED if network == "unknown" else network or "default"
    assert pool_for(lists, network, POD, [("IgnoreUnknown", 1), ("K8S_POD_NAME", "pay")]) == expected


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        *(({key: "back"}, "Did you mean pool") for key in ("pol", "pools", "poool", "pool_name", "ipPool", "opol")),
        ({"pool": ""}, "no name for a pool"),
        ({"pool": ["back"]}, "must be a string"),
        ({"pool": "back", "Pool": "open"}, "twice"),
        ({"args": {"cni": {"pool": "back"}}}, "cannot choose a pool"),
        ({"runtimeConfig": {"Pool": "back"}}, "cannot choose a pool"),
    ],
    ids=str,
)
def test_a_choice_that_cannot_be_read_is_never_taken_for_none(config, cause):
    with pytest.raises(InvalidInput, match=cause):
        verbs.network_for(request(POD, [], **config), node_with({}))


def test_a_pools_tuning_goes_over_the_networks_and_under_the_containers():
    of_pool = {"mtu": "1400", "txqlen": 7, "sysctl": {"net/core/somaxconn": 2, "net.ipv4.ip_default_ttl": 9}}
    node = parse({"pools": {"payments": {"namespaces": ["pay"], "tuning": of_pool}}})
    config = {"tuning": {"mtu": 1500, "promisc": True, "sysctl": {"net.core.somaxconn": "1"}}}
    config["args"] = {"cni": {"txqlen": 8}}
    found = {
        namespace: verbs.network_for(
            request(POD, [("IgnoreUnknown", 1), ("K8S_POD_NAMESPACE", namespace)], **config), node
        ).tuning
        for namespace in ("pay", "shop")
    }
    assert found["pay"].attributes == {"mtu": 1400, "promisc": True, "txqlen": 8}
    assert [each.value for each in found["pay"].sysctls] == ["2", "9"]
    assert (found["shop"].mtu, [each.value for each in found["shop"].sysctls]) == (1500, ["1"])
