"""The named pools of a run, and EC2's own word on whose an address is."""

from tools import iam

from .ec2_faults import blocks_of
from .ledger import DEFAULT, is_in

# IAM never lets a node make an ENI with this pool's group.
BARRED = "barred"


class Pools:
    """Each has a group of its own, and payments a subnet too. The controller's pings meet no group."""

    def __init__(self, lab, subnets):
        self.lab = lab
        self._groups = {name: lab.create_group(name) for name in ("front", "payments", BARRED)}
        self._groups[DEFAULT] = lab.security_group_id
        self.payments_subnet = lab.create_subnet("10.0.32.0/20", ipv6_cidr="2001:db8:1:a02::/64")
        self._subnets = [*subnets, self.payments_subnet]

    def declare(self, options_by_name):
        """The value of vpcnet_pools."""
        return {
            name: {"security_groups": [self._groups[name]], **options}
            | ({"subnets": [self.payments_subnet]} if name == "payments" else {})
            for name, options in options_by_name.items()
        }

    def limit(self, node):
        allowed = [group for name, group in self._groups.items() if name != BARRED]
        node.set_policy(iam.statements("node") + iam.statements("elastic-ip") + iam.limit(allowed, self._subnets))

    def misfit(self, pool, address, enis):
        """Why the address is not that pool's, if one of the ENIs has it and is not."""
        for eni in (each for each in enis if is_in(address, blocks_of(each))):
            found = pool_of(eni), [each["GroupId"] for each in eni["Groups"]], eni["SubnetId"] == self.payments_subnet
            if found != (pool, [self._groups[pool]], pool == "payments"):
                return f"{eni['NetworkInterfaceId']} has the pool {found[0]}, {found[1]} and {eni['SubnetId']}"
        return None


def pool_of(eni):
    return next((tag["Value"] for tag in eni["TagSet"] if tag["Key"] == "vpcnet:pool"), DEFAULT)
