"""One web server under each runtime, started and ended as that runtime's users do it."""

from contextlib import contextmanager

from integration.nodes import fetch
from vpclab.testing import wait_until
from vpclab.testing.node import IMAGE

from ansible_collections.vpcnet.cni.plugins.module_utils._core.ip_addresses import with_port

# /cgi-bin/get?HOST[:PORT][/PATH] makes the container fetch that, and /cgi-bin/peer names the caller.
_SCRIPT = r"""
mkdir -p /tmp/www/cgi-bin && cd /tmp/www && hostname >index.html
printf '#!/bin/sh\necho; busybox timeout 5 busybox wget -qO- "http://$QUERY_STRING"\n' >cgi-bin/get
printf '#!/bin/sh\necho; echo "$REMOTE_ADDR" | busybox sed "s/^.::ffff://; s/[][]//g"\n' >cgi-bin/peer
chmod +x cgi-bin/*
exec busybox httpd -f -p 80
"""
SERVER = ["/bin/sh", "-c", _SCRIPT]


def peer_seen(place, target):
    """The source that the server at `target` sees. It is empty if none answers."""
    return fetch(place, f"{target}/cgi-bin/peer", 3)


def fetched_by(place, server, target):
    return fetch(place, f"{server}/cgi-bin/get?{target}", 8)


def serves_under(node, address, public):
    """Wait until SERVER has the address on that node, and talks with the outside host under the Elastic IP."""
    lab = node.lab

    def has_traffic():
        assert getattr(lab.place_of(public), "instance_id", None) == node.instance_id
        assert peer_seen(lab.outside, public.address) == lab.outside_address
        assert fetched_by(lab, address, lab.outside_address) == public.address
        return True

    return wait_until(has_traffic)


def serving(container):
    wait_until(lambda: container.node.fetch(container, path="/cgi-bin/peer"))
    return container


def pod(name, *, host_port=None, **more):
    ports = [{"containerPort": 80, **({"hostPort": host_port} if host_port else {})}]
    main = {"name": "main", "image": IMAGE, "imagePullPolicy": "Never", "command": SERVER, "ports": ports, **more}
    spec = {"containers": [main], "terminationGracePeriodSeconds": 1}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}}, "spec": spec}


def _only_lease(node):
    (lease,) = wait_until(lambda: node.status()["leases"], 180)
    wait_until(lambda: peer_seen(node, with_port(lease["address"], 80)), 120)
    return lease["address"]


@contextmanager
def under_podman(node, port):
    container = serving(node.podman_run("web", options=["-p", f"{port}:80"], command=SERVER))
    yield container.address
    container.stop()


@contextmanager
def under_docker(node, port):
    container = node.docker_run("web", options=["-p", f"{port}:80"], command=SERVER)
    address = _only_lease(node)
    assert address in (container.address, container.ipv6_address)
    yield address
    container.stop()


@contextmanager
def under_compose(node, port):
    escaped = [word.replace("$", "$$") for word in SERVER]
    web = {"image": IMAGE, "command": escaped, "ports": [f"{port}:80"], "networks": ["vpcnet"]}
    node.put("/srv/shop/compose.yaml", {"services": {"web": web}, "networks": {"vpcnet": {"external": True}}})
    node.sh("cd /srv/shop && docker compose up --detach")
    yield _only_lease(node)
    node.sh("cd /srv/shop && docker compose down")


@contextmanager
def under_containerd(node, port):
    """As a pod, since only kubelet asks containerd for ports."""
    node.put("/etc/kubernetes/manifests/web.json", pod("web", host_port=port))
    node.start_kubelet()
    yield _only_lease(node)
    node.sh("rm /etc/kubernetes/manifests/web.json")
    wait_until(lambda: not node.status()["leases"], 120)
    node.sh("systemctl stop kubelet")


def nomad_job(name, network="vpcnet", *, namespace="default", port=None, driver="docker", arguments=None):
    config = {"command": SERVER[0], "args": SERVER[1:], **({"image": IMAGE} if driver == "docker" else {})}
    ports = [{"Label": "http", "Value": port, "To": 80}] if port else []
    settings = {"Mode": f"cni/{network}", "ReservedPorts": ports} | ({"CNI": {"Args": arguments}} if arguments else {})
    task = {"Name": "main", "Driver": driver, "Config": config, "Resources": {"CPU": 50, "MemoryMB": 32}}
    group = {"Name": "web", "Networks": [settings], "Tasks": [task]}
    return {"Job": {"ID": name, "Namespace": namespace, "Type": "service", "TaskGroups": [group]}}


@contextmanager
def under_nomad(node, port, driver="docker", arguments=None):
    node.put("/srv/job.json", nomad_job("shop", port=port, driver=driver, arguments=arguments))
    node.sh("nomad job run -detach -json /srv/job.json")
    yield _only_lease(node)
    node.sh("nomad job stop -detach -purge shop")
