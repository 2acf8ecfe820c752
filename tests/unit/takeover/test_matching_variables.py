"""Which variables match an aws-node, and which inventories are refused."""

import json
from dataclasses import replace

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import (
    DescribedEni,
    EnaExpress,
    Subnet,
    Timeouts,
)
from ansible_collections.vpcnet.cni.plugins.module_utils._core.takeover import their_firewall
from ansible_collections.vpcnet.cni.plugins.module_utils._core.takeover.settings.comparison import compare
from ansible_collections.vpcnet.cni.plugins.module_utils._core.takeover.settings.evidence import Evidence
from ansible_collections.vpcnet.cni.plugins.module_utils._core.takeover.settings.matching import TheirNode
from ansible_collections.vpcnet.cni.plugins.module_utils._core.takeover.their_firewall import Translation

VPC = "10.0.0.0/16"
OWN, PODS = "subnet-own", "subnet-pods"
DISCOVERY, CREATED = "kubernetes.io/role/cni", "node.k8s.amazonaws.com/createdAt"
PRIMARY = DescribedEni("eni-0", "", "", OWN, ("10.0.0.5/32",), groups=("sg-node",), device=0, zone="us-east-1a")
SECOND = replace(PRIMARY, id="eni-1", cidrs=("10.0.0.6/32",), device=1)
CUSTOM = replace(SECOND, subnet=PODS, groups=("sg-pods",))


def their_node(*further, primary=PRIMARY, subnet_tags=None, **evidence):
    usual = Evidence({"eni-0": 9001}, 9001, Translation(True, (VPC,)), (VPC,))
    subnets = [Subnet(each, "", 100, (subnet_tags or {}).get(each, {})) for each in (OWN, PODS)]
    return TheirNode(replace(usual, **evidence), primary, further, subnets)


def pasted(theirs, inventory=None):
    variables = yaml.safe_load(compare(theirs, inventory or {}).text)
    return {name.removeprefix("vpcnet_"): value for name, value in variables.items()}


@st.composite
def aws_nodes(draw):
    """A node as a running aws-node has set it up, and the variables that differ from ours by those settings."""
    custom, discovery, prefixes, translates = (draw(st.booleans()) for _each in range(4))
    is_tagged = draw(st.booleans()) and not custom
    mtu, pod_mtu = draw(st.sampled_from([1500, 9001])), draw(st.sampled_from([1400, 1500, 9001]))
    tags = draw(st.dictionaries(st.sampled_from(["team", "a: b", "é"]), st.sampled_from(["no", "1", "#"])))
    spared = draw(st.sampled_from([[], ["10.0.0.0/8"], ["172.16.0.0/12", "192.168.0.0/24"]]))
    groups = draw(st.sampled_from(["sg-node", "sg-pods"])) if custom else "sg-node"
    subnets = [PODS] if custom else [OWN, PODS] if is_tagged and discovery else [OWN]
    blocks = ("10.0.1.16/28",) if prefixes else ("10.0.1.5/32",)
    eni = replace(SECOND, cidrs=blocks, groups=(groups,), tags=tags)
    further = [
        replace(eni, id=f"eni-{device}", device=device, subnet=draw(st.sampled_from(subnets)))
        for device in range(1, draw(st.integers(2 if custom else 1, 4)))
    ]
    environment = {
        "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG": str(custom),
        "ENABLE_SUBNET_DISCOVERY": str(discovery),
        "ENABLE_PREFIX_DELEGATION": str(prefixes),
        "ADDITIONAL_ENI_TAGS": json.dumps(tags),
    }
    of_launch = draw(st.sampled_from([{}, {"Name": "node7"}]))
    theirs = their_node(
        *further,
        primary=replace(PRIMARY, cidrs=() if custom else blocks, tags={**of_launch, **tags}),
        subnet_tags={PODS: {DISCOVERY: "1"}} if is_tagged else {},
        mtus={each.id: mtu for each in (PRIMARY, *further)},
        pod_mtu=pod_mtu,
        translation=Translation(True, (VPC, *spared)) if translates else Translation(False),
        environment=environment,
    )
    truth = {
        "subnets": subnets != [OWN] and subnets,
        "security_groups": groups != "sg-node" and [groups],
        "mtu": mtu != 9001 and mtu,
        "container_tuning": pod_mtu != mtu and {"mtu": pod_mtu},
        "snat_exclude_cidrs": translates and spared,
        "tags": tags,
        "mode": prefixes and "prefix",
    }
    switches = {"use_primary_eni": not custom, "snat": translates, "metadata_guard": False}
    off = {name: False for name, is_on in switches.items() if not is_on}
    return theirs, {name: value for name, value in truth.items() if value} | off


def stopped(theirs):
    return replace(theirs, evidence=replace(theirs.evidence, environment=None))


@given(aws_nodes())
def test_what_is_printed_beside_a_running_aws_node_is_its_settings_and_passes_once_it_has_stopped(drawn):
    theirs, truth = drawn
    variables = pasted(theirs)
    assert truth.items() <= variables.items()
    assert (compare(theirs, variables).refusals, compare(theirs, variables).warnings) == ([], [])
    assert compare(stopped(theirs), variables).refusals == []


@given(aws_nodes())
def test_without_any_one_variable_that_differs_the_inventory_is_refused(drawn):
    theirs, truth = stopped(drawn[0]), drawn[1]
    variables = pasted(theirs)
    assert compare(theirs, variables).refusals == []
    # A primary ENI without the declared groups serves no pod anyway.
    for name in truth.keys() - {"metadata_guard"} - ({"use_primary_eni"} if "security_groups" in truth else set()):
        (refusal,) = compare(theirs, {**variables, name: None}).refusals
        assert f"`vpcnet_{name}: " in refusal


def test_a_usual_node_needs_no_variable():
    assert compare(their_node(SECOND), {}).refusals == []


def test_a_primary_eni_that_has_merely_emptied_is_not_taken_for_custom_networking():
    assert compare(their_node(SECOND, primary=replace(PRIMARY, cidrs=())), {}).refusals == []


def test_a_stated_difference_passes_with_a_warning():
    theirs = their_node(CUSTOM, mtus={"eni-1": 1500}, pod_mtu=1400, enis_with_pods=("eni-1",))
    ours = {"subnets": [], "security_groups": ["sg-new"], "mtu": 9001, "container_tuning": {"mtu": 0}}
    found = compare(theirs, ours)
    assert found.refusals == []
    assert {each.split()[0] for each in found.warnings[:-1]} == {f"vpcnet_{name}" for name in ours}
    assert "running pods of eni-1" in found.warnings[-1]


def test_subnets_may_be_stated_by_tags_but_must_have_one_in_the_zone():
    theirs = their_node(
        replace(SECOND, subnet=PODS), primary=replace(PRIMARY, cidrs=()), subnet_tags={PODS: {"a": "b"}}
    )
    found = compare(theirs, pasted(theirs) | {"subnets": ["subnet-elsewhere", {"a": "*"}]})
    assert (found.refusals, found.warnings) == ([], [])
    assert "us-east-1a" in compare(theirs, pasted(theirs) | {"subnets": ["subnet-elsewhere"]}).refusals[0]


def test_after_a_change_of_the_eni_config_the_newest_eni_counts_and_the_others_pods_are_named():
    old = replace(SECOND, id="eni-2", device=2, groups=("sg-old",), tags={CREATED: "2026-01-01T00:00:00Z"})
    theirs = their_node(replace(CUSTOM, tags={CREATED: "2026-02-01T00:00:00Z"}), old, enis_with_pods=("eni-2",))
    variables = pasted(theirs)
    assert (variables["subnets"], variables["security_groups"]) == ([PODS], ["sg-pods"])
    assert variables["use_primary_eni"] is False  # although it still has addresses
    assert compare(theirs, variables).warnings == [
        "the running pods of eni-2 get vpcnet_security_groups in place of sg-old"
    ]


def test_custom_networking_that_has_no_eni_yet_must_be_stated_from_the_eni_config():
    theirs = their_node(primary=replace(PRIMARY, cidrs=()))
    assert "vpcnet_subnets: (as in the ENIConfig)" in compare(theirs, pasted(theirs)).refusals[0]
    assert compare(theirs, pasted(theirs) | {"subnets": [PODS], "security_groups": []}).refusals == []


@pytest.mark.parametrize(
    ("tags", "subnets"),
    [
        ({PODS: {DISCOVERY: "1"}}, [OWN, PODS]),
        ({PODS: {DISCOVERY: "0"}}, None),
        ({PODS: {DISCOVERY: "1", "cni.networking.k8s.aws/cluster/other": "shared"}}, None),
    ],
)
def test_discovery_goes_by_the_tags_of_subnets(tags, subnets):
    assert pasted(their_node(SECOND, subnet_tags=tags)).get("subnets") == subnets


def test_an_enis_own_timeouts_and_ena_express_are_kept_beside_the_primary_eni():
    variables = pasted(their_node(replace(SECOND, timeouts=Timeouts(udp=45), ena_express=EnaExpress(enabled=True))))
    assert {"udp_timeout": 45, "ena_express": True, "use_primary_eni": True}.items() <= variables.items()


def test_the_printed_tuning_keeps_the_inventorys_other_keys():
    tuning = {"sysctl": {"net.core.somaxconn": 500}}
    assert pasted(their_node(pod_mtu=1400), {"container_tuning": tuning})["container_tuning"] == tuning | {"mtu": 1400}


def test_a_tag_that_looks_like_a_template_is_printed_as_plain_text():
    assert (
        'vpcnet_tags: !unsafe {"a": "{{ b }}"}' in compare(their_node(replace(SECOND, tags={"a": "{{ b }}"})), {}).text
    )


def test_a_node_whose_firewall_rules_are_gone_must_state_whether_to_translate():
    assert "`vpcnet_snat: true`" in compare(their_node(translation=their_firewall.translation({})), {}).refusals[0]


@pytest.mark.parametrize(("cidr", "passes"), [("192.0.2.0/24", True), ("10.0.3.0/24", False), ("0.0.0.0/0", False)])
def test_a_service_cidr_passes_only_if_all_of_it_is_translated(cidr, passes):
    assert (compare(their_node(service_cidrs=(cidr,)), {}).refusals == []) == passes


def test_the_chains_of_an_older_aws_node_are_read():
    rules = (
        '-A AWS-SNAT-CHAIN-0 ! -d 10.0.0.0/16 -m comment --comment "AWS SNAT CHAIN" -j AWS-SNAT-CHAIN-1\n'
        '-A AWS-SNAT-CHAIN-1 ! -d 172.16.0.0/12 -m comment --comment "AWS SNAT CHAIN EXCLUSION" -j AWS-SNAT-CHAIN-2\n'
        '-A AWS-SNAT-CHAIN-2 ! -o vlan+ -m comment --comment "AWS, SNAT" -j SNAT --to-source 10.0.0.4 --random\n'
    )
    assert their_firewall.translation({"iptables-legacy nat": rules}) == Translation(True, (VPC, "172.16.0.0/12"))
