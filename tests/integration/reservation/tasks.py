"""The module address_reservation, without Ansible."""

from ansible_collections.vpcnet.cni.plugins.module_utils._core.reservation import ensure


def run(client, subnet_id, check=False, **options):
    given = {"subnet_id": subnet_id, "address": None, "name": None, "state": "present", **options}
    done = ensure.ensure(client, given, check=check)
    return {**done.values, "changed": bool(done.changes), "warnings": done.warnings, "diff": (done.before, done.after)}


def reserved(cloud, subnet_id):
    listed = cloud.ec2.get_subnet_cidr_reservations(SubnetId=subnet_id, MaxResults=1000)
    return sorted(each["Cidr"].removesuffix("/32") for each in listed["SubnetIpv4CidrReservations"])


def eni_at(cloud, subnet_id, address, **assigned):
    made = cloud.ec2.create_network_interface(SubnetId=subnet_id, PrivateIpAddress=address)["NetworkInterface"]
    if assigned:
        cloud.ec2.assign_private_ip_addresses(NetworkInterfaceId=made["NetworkInterfaceId"], **assigned)
    return made["NetworkInterfaceId"]
