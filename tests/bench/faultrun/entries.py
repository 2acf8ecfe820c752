"""Entries of vpcnet_reserved_addresses, and the calls that ask for them."""

import random
from dataclasses import dataclass

from vpclab.address_helpers import ElasticIp
from vpclab.testing import CniCall, Lab

from .ledger import DEFAULT


@dataclass(frozen=True)
class Entry:
    address: str
    pool: str
    pod: str  # its owner, or empty
    elastic_ip: ElasticIp | None
    allow_reassignment: bool

    @property
    def declared(self) -> dict:
        entry = {"address": self.address, "pool": self.pool, "allow_reassignment": self.allow_reassignment}
        if self.pod:
            entry["owner"] = f"default/{self.pod}"
        if self.elastic_ip:
            entry["elastic_ip"] = self.elastic_ip.allocation_id
        return entry

    def call(self, name: str, chance: random.Random) -> CniCall:
        """An owner is a new pod that asks for nothing. Others name the address, and some of them are no pods."""
        arguments = ["IgnoreUnknown=1", *[f"IP={self.address}"] * (not self.pod)]
        if self.pod or chance.random() < 0.7:
            arguments += ["K8S_POD_NAMESPACE=default", f"K8S_POD_NAME={self.pod or name}", f"K8S_POD_UID={name}"]
        network = "vpcnet" if self.pool == DEFAULT else self.pool
        return CniCall("ADD", name, network=network, env={"CNI_ARGS": ";".join(arguments)})


def make_entry(
    lab: Lab, number: int, has_elastic_ip: bool, allow_reassignment: bool, has_owner: bool, pool: str = DEFAULT
) -> Entry:
    """It is reserved in EC2, in the lab's first subnet."""
    address = f"10.0.15.{4 + number}"
    lab.reserve(address)
    elastic_ip = lab.allocate_elastic_ip(tags={"vpcnet:elastic-ip": "true"}) if has_elastic_ip else None
    return Entry(address, pool, f"db-{number}" if has_owner else "", elastic_ip, allow_reassignment)
