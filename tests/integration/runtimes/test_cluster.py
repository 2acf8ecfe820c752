"""A real Kubernetes cluster of two nodes, whose pods are all on secondary ENIs and have both families."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from integration.nodes import fetch, no_packet_lost
from integration.pool_networks import pool_by_ec2
from integration.reserved_addresses import as_pod, elastic_ip, reserved, wait_until_given_back
from integration.runtimes.isolation import assert_closed_through_faults, container_at, flushed_with_no_agent
from integration.runtimes.workloads import fetched_by, peer_seen, pod, serves_under
from integration.systems.recent import RECENT
from integration.tiers import first_of
from vpclab import layout
from vpclab.testing import Lab, wait_until
from vpclab.testing.cluster import Cluster

SETTINGS = {"vpcnet_use_primary_eni": False, "vpcnet_warm_ip_target": 4, "vpcnet_cooldown": 2}
SETTINGS["vpcnet_ip_families"] = ["ipv4", "ipv6"]
CONFLIST = "/etc/cni/net.d/10-vpcnet.conflist"
NODE_PORT, HOST_PORT = 30080, 8088
SPREAD = {"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule"}
# One line for each request, until the file appears.
REQUESTS = "until [ -e /run/enough ]; do curl -fsS -m 5 http://{} || echo failed; sleep 0.05; done"


def service(name, **port):
    spec = {"selector": {"app": name}, "type": "NodePort" if port else "ClusterIP", "ports": [{"port": 80, **port}]}
    spec["ipFamilyPolicy"] = "RequireDualStack"
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


def deployment(revision):
    probe = {"httpGet": {"port": 80}, "periodSeconds": 1, "timeoutSeconds": 5}
    # A pod serves on while kube-proxy hears that it is ending.
    ending = {"preStop": {"sleep": {"seconds": 5}}}
    template = pod("web", readinessProbe=probe, livenessProbe=probe | {"failureThreshold": 10}, lifecycle=ending)
    labels = {"app": "web", "revision": str(revision)}
    spec = template["spec"] | {
        "terminationGracePeriodSeconds": 8,
        "topologySpreadConstraints": [SPREAD | {"labelSelector": {"matchLabels": labels}}],
    }
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "web"},
        "spec": {
            "replicas": 2,
            "selector": {"matchLabels": {"app": "web"}},
            "strategy": {"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 2}},
            "template": {"metadata": {"labels": labels}, "spec": spec},
        },
    }


@pytest.fixture(scope="module", params=first_of(["iptables", "nftables"]))
def cluster(request, kubelet, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with Lab.start(system=RECENT) as lab, Cluster.started(lab, folder, dual_stack=True) as started:
        started.lab, started.nodes = lab, lab.nodes
        for node in lab.nodes:
            node.sh("systemctl disable --now docker.socket docker.service && iptables --policy FORWARD ACCEPT")
            node.install_program(layout.KUBELET)
        lab.play("vpcnet.cni.site", vars=SETTINGS)
        for node in lab.nodes:
            node.sh("sed -i /loopback/d /usr/local/libexec/lab/prepare-kubelet")  # site has to bring that plugin
            started.join(node, request.param, int(node.sh("vpcnet max-pods")))
        wait_until(lambda: started.kubectl("get", "nodes", "--no-headers").count(" Ready ") == 2, 180, interval=1)
        single = pod("single", host_port=HOST_PORT)
        single["spec"]["nodeName"] = "node1"
        started.apply(deployment(1), service("web", nodePort=NODE_PORT), single, service("single"))
        started.kubectl("rollout", "status", "deployment/web", "--timeout=300s")
        started.kubectl("wait", "--for=condition=Ready", "pod/single", "--timeout=300s")
        tables = lab.nodes[0].sh("nft list tables")
        assert ("table ip kube-proxy" in tables) == (request.param == "nftables")
        yield started


def pods(cluster, app=None):
    """By name: its node and its address."""
    found = cluster.get("pods", *([f"--selector=app={app}"] if app else []))["items"]
    return {each["metadata"]["name"]: (each["spec"]["nodeName"], each["status"].get("podIP")) for each in found}


def cluster_ip(cluster, name):
    return cluster.get("service", name)["spec"]["clusterIP"]


def leases_match_pods(cluster):
    leased = {each["pod"]: (node.name, each["address"]) for node in cluster.nodes for each in node.status()["leases"]}
    assert leased == {f"default/{name}": place for name, place in pods(cluster).items()}
    return True


def reaches_every_replica(cluster, request):
    """kube-proxy picks a pod at random, so both answer among thirty. None of the requests may fail."""
    wait_until(request, what="kube-proxy's rules")
    replicas, seen = set(pods(cluster, "web")), set()
    wait_until(lambda: seen.add(request()) or seen >= replicas, what="kube-proxy's rules for both")
    assert {request() for _number in range(30)} == replicas


def test_a_deployments_pods_pass_their_probes_at_vpc_addresses(cluster):
    places = dict(pods(cluster, "web").values())
    assert leases_match_pods(cluster)
    assert all(node.devices()[places[node.name]] == 1 for node in cluster.nodes)
    first, second = places.values()
    assert fetched_by(cluster.lab, first, f"{second}/cgi-bin/peer") == first
    assert fetched_by(cluster.lab, first, cluster.lab.outside_address) in [node.address for node in cluster.nodes]
    assert [node.json("vpcnet doctor --json")["passed"] for node in cluster.nodes] == [True, True]


def test_a_cluster_ip_leads_to_every_replica(cluster):
    client, target = pods(cluster)["single"][1], cluster_ip(cluster, "web")
    reaches_every_replica(cluster, lambda: fetched_by(cluster.lab, client, target))
    reaches_every_replica(cluster, lambda: fetch(cluster.nodes[1], target))


def test_a_node_port_on_each_node_leads_to_every_replica(cluster):
    for node in cluster.nodes:
        reaches_every_replica(cluster, lambda node=node: fetch(cluster.lab, f"{node.address}:{NODE_PORT}"))


@pytest.mark.extended
def test_a_dual_stack_service_leads_to_every_replica_over_ipv6_too(cluster):
    listed = {each["metadata"]["name"]: each["status"]["podIPs"] for each in cluster.get("pods")["items"]}
    leased = {each["pod"]: each["addresses"] for node in cluster.nodes for each in node.status()["leases"]}
    assert leased == {f"default/{name}": [each["ip"] for each in ips] for name, ips in listed.items()}
    client = pods(cluster)["single"][1]
    web, single = (f"[{cluster.get('service', name)['spec']['clusterIPs'][1]}]" for name in ("web", "single"))
    reaches_every_replica(cluster, lambda: fetched_by(cluster.lab, client, web))
    for node in cluster.nodes:
        reaches_every_replica(cluster, lambda node=node: cluster.lab.outside.fetch(node, NODE_PORT, ipv6=True))
    assert fetched_by(cluster.lab, client, single) == "single"


def test_a_pod_reaches_itself_through_its_service(cluster):
    target = cluster_ip(cluster, "single")
    wait_until(lambda: fetch(cluster.nodes[0], target), what="kube-proxy's rules")
    assert fetched_by(cluster.lab, pods(cluster)["single"][1], target) == "single"


def test_a_host_port_answers_other_hosts_the_node_and_its_own_pod(cluster):
    node, target = cluster.nodes[0], f"{cluster.nodes[0].address}:{HOST_PORT}"
    assert peer_seen(cluster.lab, target) == layout.CONTROLLER_ADDRESS
    assert fetch(node, f"localhost:{HOST_PORT}") == "single"
    assert fetched_by(cluster.lab, pods(cluster)["single"][1], target) == "single"


def test_the_api_server_reaches_pods_and_pods_reach_it(cluster):
    for name in pods(cluster):
        assert cluster.kubectl("get", f"--raw=/api/v1/namespaces/default/pods/{name}:80/proxy/") == name
    connect = f"nc -w 5 {cluster_ip(cluster, 'kubernetes')} 443 </dev/null && echo connected"
    assert cluster.kubectl("exec", "single", "--", "sh", "-c", connect) == "connected"


@pytest.mark.extended
def test_a_rolling_update_fails_no_request(cluster):
    node, old = cluster.nodes[1], set(pods(cluster, "web"))
    targets = (cluster_ip(cluster, "web"), f"{cluster.nodes[0].address}:{NODE_PORT}")
    client = node.add()
    wait_until(lambda: all(fetch(client, target) for target in targets), what="kube-proxy's rules")
    loops = [client.popen(REQUESTS.format(target)) for target in targets]
    try:
        cluster.apply(deployment(2))
        cluster.kubectl("rollout", "status", "deployment/web", "--timeout=300s")
        wait_until(lambda: not old & set(pods(cluster, "web")), 120, interval=1)
    finally:
        node.sh("touch /run/enough")
        answers = [set(loop.communicate()[0].split()) for loop in loops]
        client.stop()
    new = set(pods(cluster, "web"))
    assert [(each - old - new, bool(each & old), bool(each & new)) for each in answers] == [(set(), True, True)] * 2
    wait_until(lambda: leases_match_pods(cluster))


@pytest.mark.extended
def test_after_a_reboot_a_nodes_pods_and_ports_are_back(cluster):
    node = cluster.nodes[0]
    node.reboot()
    wait_until(lambda: fetch(cluster.lab, f"{node.address}:{HOST_PORT}", 1) == "single", 300, interval=1)
    wait_until(lambda: leases_match_pods(cluster), 120, interval=1)
    cluster.kubectl("wait", "--for=condition=Ready", "pods", "--all", "--timeout=120s")
    wait_until(lambda: all(fetch(cluster.lab, address, 1) for _node, address in pods(cluster).values()), 120)
    reaches_every_replica(cluster, lambda: fetch(cluster.lab, f"{node.address}:{NODE_PORT}", 2))


def in_namespace(namespace, *objects):
    return [each | {"metadata": each["metadata"] | {"namespace": namespace}} for each in objects]


def on_node1(wanted):
    return wanted | {"spec": wanted["spec"] | {"nodeName": "node1"}}


def why_it_waits(cluster, namespace, name):
    events = cluster.get("events", f"--namespace={namespace}", f"--field-selector=involvedObject.name={name}")
    return " ".join(each["message"] for each in events["items"])


def stateful_set(name):
    template = pod(name)
    template = {"metadata": {"labels": template["metadata"]["labels"]}, "spec": template["spec"]}
    spec = {"serviceName": name, "selector": {"matchLabels": {"app": name}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": name}, "spec": spec}


@pytest.mark.extended
@pytest.mark.parametrize("cluster", ["iptables"], indirect=True)
def test_a_stateful_sets_pod_takes_its_reserved_address_to_another_node_and_back(cluster):
    lab, (first, second) = cluster.lab, cluster.nodes
    address, public = reserved(lab), elastic_ip(lab)
    options = {name.removeprefix("vpcnet_"): value for name, value in SETTINGS.items()}

    def enter(**keys):
        entry = {"address": address, "owner": "default/db-0", "elastic_ip": public.allocation_id, **keys}
        for node in cluster.nodes:
            node.call("warm_pool", options | {"reserved_addresses": [entry]})

    def schedule_on(node):
        cluster.kubectl("cordon", *(each.name for each in cluster.nodes if each is not node))
        cluster.kubectl("uncordon", node.name)

    def runs_on(node):
        wait_until(lambda: pods(cluster, "db") == {"db-0": (node.name, address)}, 120)
        return serves_under(node, address, public)

    for node in cluster.nodes:
        node.add_policies("elastic-ip")
    enter()
    schedule_on(first)
    by_hand = second.add(env=as_pod("default/db-0", "by-hand"))
    cluster.apply(stateful_set("db"))
    wait_until(lambda: f"the instance {second.instance_id}" in why_it_waits(cluster, "default", "db-0"), 120)
    by_hand.stop()
    assert runs_on(first)
    schedule_on(second)
    cluster.kubectl("delete", "pod", "db-0")
    assert runs_on(second)

    enter(allow_reassignment=True)
    schedule_on(first)
    second.sh("sync")
    second.power_off()
    cluster.kubectl("delete", "pod", "db-0", "--force")
    assert runs_on(first)
    second.power_on()
    wait_until(lambda: second.succeeds("vpcnet status") and leases_match_pods(cluster), 120, interval=1)
    assert runs_on(first) and second.ping(address)

    schedule_on(second)
    first.sh("sync")
    first.power_off()
    cluster.kubectl("delete", "pod", "db-0", "--force")
    assert runs_on(second)
    first.power_on()
    cluster.kubectl("uncordon", first.name)
    wait_until(lambda: first.succeeds("vpcnet status") and leases_match_pods(cluster), 120, interval=1)
    assert runs_on(second) and first.ping(address)

    cluster.kubectl("delete", "statefulset", "db", "--cascade=foreground")
    wait_until_given_back(lab, address)
    for node in cluster.nodes:
        node.call("warm_pool", options)
    wait_until(lambda: all(fetch(lab, each, 1) for _node, each in pods(cluster).values()), 120)


@pytest.mark.extended
@pytest.mark.parametrize("cluster", ["iptables"], indirect=True)
def test_a_namespace_sends_its_pods_to_a_pool_that_only_a_group_opens(cluster):
    """It comes last, since it leaves the cluster with a pool."""
    lab, node = cluster.lab, cluster.nodes[0]
    group, of_nodes = lab.create_group("payments"), node.enis()[0]["Groups"][0]["GroupId"]
    pools = {"payments": {"security_groups": [group], "namespaces": ["pay"]}}
    with no_packet_lost(cluster.nodes[1], pods(cluster)["single"][1]):
        lab.play("vpcnet.cni.site", vars=SETTINGS | {"vpcnet_pools": pools, "vpcnet_verify": True})
    assert [len(each.enis()) for each in cluster.nodes] == [2, 2], "an unused pool has taken an ENI"
    till = on_node1(pod("till", readinessProbe={"httpGet": {"port": 80}, "periodSeconds": 1, "timeoutSeconds": 5}))
    cluster.kubectl("create", "namespace", "pay")
    ledger, exposed = on_node1(pod("ledger")), on_node1(pod("exposed", host_port=HOST_PORT + 1))
    cluster.apply(*in_namespace("pay", till, service("till"), ledger, exposed))
    through_service = cluster.get("service", "--namespace=pay", "till")["spec"]["clusterIP"]

    def address_of_till():
        cluster.kubectl("wait", "--namespace=pay", "--for=condition=Ready", "pod/till", "--timeout=300s")
        address = cluster.get("pod", "--namespace=pay", "till")["status"].get("podIP")
        # After a reboot, the API first shows the pod as it was, and then with no address.
        return address and fetch(node, address, 1) == "till" and address

    def check(*targets):
        clients = [address for _node, address in pods(cluster, "web").values()]
        assert all(fetch(lab, client) for client in clients)

        def answers():
            pairs = [(client, target) for client in clients for target in targets]
            with ThreadPoolExecutor() as threads:
                return set(threads.map(lambda pair: fetched_by(lab, *pair), pairs))

        assert answers() == {""}
        lab.admit(group, of_nodes, "tcp", 80)
        wait_until(lambda: answers() == {"till"})
        lab.revoke(group, of_nodes, "tcp", 80)

    address = wait_until(address_of_till)
    assert pool_by_ec2(node, address) == "payments"
    wait_until(lambda: fetch(node, through_service, 1), what="kube-proxy's rules")
    check(address, through_service)
    reaches_every_replica(cluster, lambda: fetched_by(lab, address, cluster_ip(cluster, "web")))
    wait_until(lambda: "would bypass" in why_it_waits(cluster, "pay", "exposed"))
    cluster.kubectl("delete", "pod", "--namespace=pay", "exposed", "--wait=false")

    node.sh(f"mv {CONFLIST} {CONFLIST}.off")
    cluster.apply(on_node1(pod("late")))
    wait_until(lambda: "switched off" in why_it_waits(cluster, "default", "late"), 60)
    cluster.kubectl("delete", "pod", "late", "--wait=false")
    node.sh(f"mv {CONFLIST}.off {CONFLIST}")

    with flushed_with_no_agent([node]):
        check(address)
    cluster.kubectl("wait", "--namespace=pay", "--for=condition=Ready", "pod/ledger", "--timeout=300s")
    members = [address, cluster.get("pod", "--namespace=pay", "ledger")["status"]["podIP"]]
    by_name = {each.name: each for each in cluster.nodes}
    strangers = [container_at(by_name[name], each) for name, each in sorted(pods(cluster, "web").values())]
    assert_closed_through_faults(lab, group, [container_at(node, each) for each in members], strangers)
    check(address)
    node.reboot()
    address = wait_until(address_of_till, 300, interval=1)
    assert pool_by_ec2(node, address) == "payments"
    wait_until(lambda: all(fetch(lab, each, 1) for _node, each in pods(cluster, "web").values()), 120)
    check(address)
