"""What the tests of reserved addresses share."""

import itertools

from vpclab.testing import wait_until

_hosts = itertools.count(4)


def reserved(lab):
    """A further address of the lab's first subnet, which EC2 then gives to nobody unasked."""
    address = f"10.0.15.{next(_hosts)}"
    lab.reserve(address)
    return address


def elastic_ip(lab):
    """One that the policy elastic-ip.json lets a node associate."""
    return lab.allocate_elastic_ip(tags={"vpcnet:elastic-ip": "true"})


def asking_for(address):
    """The `env` of a CNI call."""
    return {"CNI_ARGS": f"IgnoreUnknown=1;IP={address}"}


def as_pod(name, uid):
    """The `env` of a CNI call for the pod namespace/name."""
    namespace, pod = name.split("/")
    return {"CNI_ARGS": f"IgnoreUnknown=1;K8S_POD_NAMESPACE={namespace};K8S_POD_NAME={pod};K8S_POD_UID={uid}"}


def wait_until_given_back(lab, address):
    wait_until(lambda: lab.place_of(address) is None, what=f"the return of {address}")
