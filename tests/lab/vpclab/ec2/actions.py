"""The EC2 actions that replace moto's. Each takes a Request and returns the reply's members."""

from dataclasses import replace
from operator import attrgetter, itemgetter

from . import descriptions, elastic_ips, eni_options, groups, ipv6, listing, reassignment, reservations
from .interface import Eni, History, Wanted, WantedIpv6
from .ipv6_behaviour import Ipv6Behaviour
from .request import Request, find_instance, instances
from .wire import Ec2Error


def terminate(instance):
    for eni in list(instance.nics.values()):
        doomed = eni.delete_on_termination
        eni.detach()
        if doomed:
            eni.delete()
    instance.terminate()


def create_network_interface(request):
    history, token = History.of(request.backend), request.params.get("ClientToken")
    if token in history.tokens:
        params, created = history.tokens[token]
        if params != request.params:
            raise Ec2Error(
                "IdempotentParameterMismatch",
                "The client token was already used with different parameters.",
            )
        current = history.current.get(created["NetworkInterfaceId"], created)
        return {"NetworkInterface": current, "ClientToken": token}
    created = history.current[_new_interface(request).id]
    if token:
        history.tokens[token] = (request.params, created)
    return {"NetworkInterface": created, "ClientToken": token}


def _new_interface(request):
    params, named = request.params, request.listed("PrivateIpAddresses")
    subnet = request.backend.get_subnet(request.required("SubnetId"))
    if len(params.get("ClientToken") or "") > 64:
        raise Ec2Error("InvalidParameterValue", "A client token has at most 64 characters.")
    primary = next(
        (entry["PrivateIpAddress"] for entry in named if entry.get("Primary")),
        params.get("PrivateIpAddress"),
    )
    wanted = Wanted(
        tuple(e["PrivateIpAddress"] for e in named if e["PrivateIpAddress"] != primary),
        params.get("SecondaryPrivateIpAddressCount") or 0,
        tuple(entry["Ipv4Prefix"] for entry in request.listed("Ipv4Prefixes")),
        params.get("Ipv4PrefixCount") or 0,
    )
    wanted_ipv6 = _wanted_ipv6(
        params,
        [entry["Ipv6Address"] for entry in request.listed("Ipv6Addresses")],
        [entry["Ipv6Prefix"] for entry in request.listed("Ipv6Prefixes")],
    )
    try:
        return Eni(
            request.backend,
            subnet,
            primary,
            wanted,
            params.get("ConnectionTrackingSpecification"),
            replace(wanted_ipv6, address_count=0),
            params.get("Ipv6AddressCount"),
            group_ids=[group.id for group in request.groups(subnet.vpc_id)],
            description=params.get("Description"),
            tags=request.creation_tags("network-interface"),
        )
    except Ec2Error as error:
        # EC2 has no code of its own for this shortage: see cilium/cilium pull request 31016.
        if wanted.prefix_count and error.code.startswith("Insufficient"):
            raise Ec2Error("InvalidParameterValue", "There aren't sufficient free Ipv4 addresses or prefixes") from None
        raise


def delete_network_interface(request):
    request.eni().delete()
    return {}


def attach_network_interface(request):
    eni = request.eni()
    eni.attach(
        find_instance(request.backend, request.required("InstanceId")),
        request.required("DeviceIndex"),
        request.params.get("NetworkCardIndex") or 0,
        request.params.get("EnaSrdSpecification"),
    )
    return {"AttachmentId": eni.attachment_id, "NetworkCardIndex": eni.card}


def detach_network_interface(request):
    attachment_id = request.required("AttachmentId")
    eni = _attached_as(request.backend.enis.values(), attachment_id)
    if eni.is_primary:
        raise Ec2Error("OperationNotPermitted", "The network interface at device index 0 cannot be detached.")

    def finish():
        if eni.attachment_id == attachment_id:
            eni.detach()

    eni.detaching = True
    eni.publish()
    request.finish_detach(finish)
    return {}


def _attached_as(enis, attachment_id):
    for eni in enis:
        if attachment_id and eni.attachment_id == attachment_id:
            return eni
    raise Ec2Error("InvalidAttachmentID.NotFound", f"Interface attachment '{attachment_id}' does not exist.")


def modify_network_interface_attribute(request):
    eni, params = request.eni(), request.params
    names = (
        "Attachment",
        "ConnectionTrackingSpecification",
        "Description",
        "EnaSrdSpecification",
        "Groups",
        "SourceDestCheck",
    )
    if sum(bool(params.get(name)) for name in names) != 1:
        raise Ec2Error("InvalidParameterCombination", "Specify exactly one attribute.")
    if attachment := params.get("Attachment"):
        _attached_as([eni], attachment.get("AttachmentId"))
        eni.delete_on_termination = bool(attachment.get("DeleteOnTermination"))
    elif timeouts := params.get("ConnectionTrackingSpecification"):
        eni.connection_tracking = eni.connection_tracking | eni_options.connection_tracking(timeouts)
    elif ena_express := params.get("EnaSrdSpecification"):
        eni.set_ena_express(ena_express)
    elif params.get("Description"):
        eni.description = params["Description"].get("Value", "")
    elif params.get("Groups"):
        eni._group_set = request.groups(eni.vpc_id)
    else:
        eni.source_dest_check = params["SourceDestCheck"]["Value"]
    eni.publish()
    return {}


def assign_private_ip_addresses(request):
    eni, params = request.eni(), request.params
    wanted = Wanted(
        tuple(request.listed("PrivateIpAddresses")),
        params.get("SecondaryPrivateIpAddressCount") or 0,
        tuple(request.listed("Ipv4Prefixes")),
        params.get("Ipv4PrefixCount") or 0,
    )
    if not wanted.slots:
        raise Ec2Error("MissingParameter", "Specify addresses, prefixes or a count of either.")
    if wanted.addresses:
        blocks = reassignment.assign(eni, list(wanted.addresses), bool(params.get("AllowReassignment")), request.now)
    else:
        blocks = eni.assign(wanted)
    return {
        "NetworkInterfaceId": eni.id,
        "AssignedPrivateIpAddresses": [{"PrivateIpAddress": b} for b in blocks if "/" not in b],
        "AssignedIpv4Prefixes": [{"Ipv4Prefix": b} for b in blocks if "/" in b],
    }


def unassign_private_ip_addresses(request):
    eni, wanted = request.eni(), request.listed("PrivateIpAddresses")
    prefixes = request.listed("Ipv4Prefixes")
    if not wanted and not prefixes:
        raise Ec2Error("MissingParameter", "Specify addresses or prefixes.")
    if any("/" in address for address in wanted) or any("/" not in p for p in prefixes):
        raise Ec2Error("InvalidParameterValue", "Addresses and prefixes are separate parameters.")
    eni.unassign(wanted + prefixes)
    return {}


def _wanted_ipv6(params: dict, addresses: list[str], prefixes: list[str]) -> WantedIpv6:
    return WantedIpv6(
        tuple(map(ipv6.canonical, addresses)),
        params.get("Ipv6AddressCount") or 0,
        tuple(map(ipv6.canonical, prefixes)),
        params.get("Ipv6PrefixCount") or 0,
    )


def assign_ipv6_addresses(request: Request) -> dict:
    eni = request.eni()
    wanted = _wanted_ipv6(request.params, request.listed("Ipv6Addresses"), request.listed("Ipv6Prefixes"))
    if not wanted.slots:
        raise Ec2Error("MissingParameter", "Specify addresses, prefixes or a count of either.")
    blocks = eni.assign_ipv6(wanted)
    listed = eni.ipv6_blocks if Ipv6Behaviour.of(request.backend).assign_reply == "all" else blocks
    return {
        "NetworkInterfaceId": eni.id,
        "AssignedIpv6Addresses": [block for block in blocks if "/" not in block],
        "AssignedIpv6Prefixes": [block for block in listed if "/" in block],
    }


def unassign_ipv6_addresses(request: Request) -> dict:
    eni = request.eni()
    addresses, prefixes = (list(map(ipv6.canonical, request.listed(key))) for key in ("Ipv6Addresses", "Ipv6Prefixes"))
    if not addresses and not prefixes:
        raise Ec2Error("MissingParameter", "Specify addresses or prefixes.")
    if any("/" in address for address in addresses) or any("/" not in prefix for prefix in prefixes):
        raise Ec2Error("InvalidParameterValue", "Addresses and prefixes are separate parameters.")
    eni.unassign_ipv6(addresses + prefixes)
    return {"NetworkInterfaceId": eni.id, "UnassignedIpv6Addresses": addresses, "UnassignedIpv6Prefixes": prefixes}


def terminate_instances(request):
    doomed = [find_instance(request.backend, name) for name in request.listed("InstanceIds")]
    changes = [
        {
            "InstanceId": instance.id,
            "PreviousState": {"Code": instance.state_code, "Name": instance.state},
            "CurrentState": {"Code": 32, "Name": "shutting-down"},
        }
        for instance in doomed
    ]
    for instance in doomed:
        terminate(instance)
    return {"TerminatingInstances": changes}


def describe_network_interfaces(request):
    ids, key = request.listed("NetworkInterfaceIds"), "NetworkInterfaceId"
    found = listing.with_ids(request.interfaces(), key, ids, "InvalidNetworkInterfaceID.NotFound")
    if not (ids or request.params.get("IncludeManagedResources")):
        found = [each for each in found if not each["Operator"]["HiddenByDefault"]]
    found = listing.filtered(found, request.params, listing.INTERFACE_FILTERS)
    found, token = listing.page(found, request.params, itemgetter(key), ids)
    return {"NetworkInterfaces": found, "NextToken": token}


def describe_instances(request):
    ids, attached = request.listed("InstanceIds"), descriptions.by_instance(request.interfaces())
    found = [
        descriptions.of_instance(instance, attached.get(instance.id, []))
        for instance in instances(request.backend).values()
        if not ids or instance.id in ids
    ]
    found = listing.with_ids(found, "InstanceId", ids, "InvalidInstanceID.NotFound")
    found = listing.filtered(found, request.params, listing.INSTANCE_FILTERS)
    found, token = listing.page(found, request.params, itemgetter("InstanceId"), ids)
    reservations = [
        {
            "ReservationId": "r" + instance["InstanceId"][1:],
            "OwnerId": request.backend.account_id,
            "Instances": [instance],
        }
        for instance in found
    ]
    return {"Reservations": reservations, "NextToken": token}


def describe_instance_types(request):
    names = request.listed("InstanceTypes")
    if len(names) > 100:
        raise Ec2Error("InvalidParameterValue", "A call takes at most 100 instance types.")
    found = request.backend.describe_instance_types(sorted(set(names)), _moto_filters(request))
    key = itemgetter("InstanceType")
    found, token = listing.page(found, request.params, key, largest=100, default=100)
    return {"InstanceTypes": found, "NextToken": token}


def describe_subnets(request):
    ids = request.listed("SubnetIds")
    found = request.backend.describe_subnets(ids, _moto_filters(request))
    found, token = listing.page(found, request.params, attrgetter("id"), ids)
    return {"Subnets": [descriptions.of_subnet(subnet) for subnet in found], "NextToken": token}


def associate_security_group_vpc(request: Request) -> dict:
    groups.associate(request.backend, request.required("GroupId"), request.required("VpcId"))
    return {"State": "associated"}


def describe_security_group_vpc_associations(request: Request) -> dict:
    fields = {"group-id": "GroupId", "vpc-id": "VpcId", "state": "State"}
    found = [
        {"GroupId": group.id, "VpcId": vpc_id, "State": "associated"}
        for of_vpc in request.backend.groups.values()
        for group in of_vpc.values()
        for vpc_id in group.associated_vpcs
    ]
    for name, values in _moto_filters(request).items():
        found = [each for each in found if each[fields[name]] in values]
    return {"SecurityGroupVpcAssociations": found}


def _moto_filters(request):
    return {entry["Name"]: entry.get("Values") or [] for entry in request.listed("Filters")}


ACTIONS = {
    action.__name__.title().replace("_", ""): action
    for action in (
        assign_ipv6_addresses,
        assign_private_ip_addresses,
        associate_security_group_vpc,
        attach_network_interface,
        create_network_interface,
        delete_network_interface,
        describe_instance_types,
        describe_instances,
        describe_network_interfaces,
        describe_security_group_vpc_associations,
        describe_subnets,
        detach_network_interface,
        elastic_ips.allocate_address,
        elastic_ips.associate_address,
        elastic_ips.describe_addresses,
        elastic_ips.disassociate_address,
        elastic_ips.release_address,
        modify_network_interface_attribute,
        reservations.create_subnet_cidr_reservation,
        reservations.delete_subnet_cidr_reservation,
        reservations.get_subnet_cidr_reservations,
        terminate_instances,
        unassign_ipv6_addresses,
        unassign_private_ip_addresses,
    )
}
