"""What a role would refuse, site refuses before the first role has changed anything."""

import pytest
from integration.install.test_site import files, installed_files
from integration.tiers import first_of

SITE = "vpcnet.cni.site"


def sysctl(key, value):
    return {"host_tuning": {"sysctl": {key: value}}}


REFUSED = {
    "cannot be 0 on a node with a pool": sysctl("net.ipv4.conf.all.forwarding", 0),
    "cannot be 1 on a node with a pool": {"host_tuning": {"enis": {"sysctl": {"net.ipv4.conf.IFNAME.rp_filter": 1}}}},
    "does not exist": sysctl("net.core.somaxcon", 1),
    "give a value that it takes": sysctl("net.ipv4.ip_default_ttl", 300),
    "there is no interface 'lan9'": {"host_tuning": {"interfaces": {"lan9": {"txqlen": 5}}}},
    "cannot set mtu on eth0": {"host_tuning": {"interfaces": {"eth0": {"mtu": 1400}}}},
    "cannot set mac on eth0": {"host_tuning": {"interfaces": {"eth0": {"mac": "02:00:00:00:00:09"}}}},
    "vpcnet_cni_bin_dir": {"cni_bin_dir": "/etc/passwd/bin"},
    "vpcnet_cni_conf_dir": {"cni_conf_dir": "/etc/passwd"},
    "vpcnet_metrics_textfile": {"metrics_textfile": "/etc/passwd/vpcnet.prom"},
    "none of subnets": {"subnets": ["subnet-0123456789abcdef0"]},
    "EC2 does not know": {"security_groups": ["sg-0123456789abcdef0"], "refill": "controller", "warm_ip_target": 1},
    "has no ENA Express": {"ena_express": True},
    "did not reach EC2": {"agent_environment": {"HTTP_PROXY": "http://127.0.0.1:3128"}},
}


@pytest.fixture(scope="module")
def bare(lab):
    return lab.launch()


def prefixed(variables):
    return {f"vpcnet_{name}": value for name, value in variables.items()}


def refusal(node, variables, state=files):
    before, writes = state(node), node.lab.writes()
    play = node.play(SITE, vars=prefixed(variables), may_fail=True)
    assert (play.changed, state(node), node.lab.writes()) == ([], before, writes)
    (failure,) = play.failed
    return failure.result["msg"]


@pytest.mark.parametrize("words", first_of(list(REFUSED)))
def test_a_new_node_stays_bare(bare, words):
    assert words in refusal(bare, REFUSED[words])
    assert bare.sh("find /run -name '*vpcnet*'") == ""


@pytest.mark.extended
def test_an_installed_node_gets_none_of_the_other_changes(boot):
    node = boot()
    for words in ("does not exist", "none of subnets"):
        assert words in refusal(node, {**REFUSED[words], "agent_environment": {"TZ": "UTC"}}, installed_files)


@pytest.mark.extended
def test_somebody_elses_unit_of_our_name_is_refused(node):
    node.put("/etc/systemd/system/vpcnet-agent.service", "[Service]\nExecStart=/bin/true\n")
    assert "is not vpcnet's own unit" in refusal(node, {})


@pytest.mark.extended
def test_keys_for_the_play_do_not_make_up_for_an_agent_without_credentials(launch):
    keys = {"access_key": "AKIAEXAMPLE", "secret_key": "made-up"}
    assert "attach an instance profile" in refusal(launch(credentials=False), keys)


@pytest.mark.extended
def test_tuning_of_an_eni_that_the_pool_has_yet_to_attach_is_not_refused(node):
    node.play(SITE, vars=prefixed({"use_primary_eni": False, "host_tuning": {"interfaces": {"eth1": {"txqlen": 77}}}}))
    assert node.read("/sys/class/net/eth1/tx_queue_len").strip() == "77"
