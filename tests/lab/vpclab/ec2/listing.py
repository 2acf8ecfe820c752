"""Filters and paging of the Describe calls."""

import re

from .wire import Ec2Error

MAX_FILTERS, MAX_VALUES, MAX_VALUE_LENGTH = 50, 200, 255

# Filter name -> path in a description; lists on the way are searched.
INTERFACE_FILTERS = {
    "addresses.primary": "PrivateIpAddresses.Primary",
    "addresses.private-ip-address": "PrivateIpAddresses.PrivateIpAddress",
    "addresses.association.public-ip": "PrivateIpAddresses.Association.PublicIp",
    "association.allocation-id": "Association.AllocationId",
    "association.ip-owner-id": "Association.IpOwnerId",
    "association.public-ip": "Association.PublicIp",
    "attachment.attachment-id": "Attachment.AttachmentId",
    "attachment.delete-on-termination": "Attachment.DeleteOnTermination",
    "attachment.device-index": "Attachment.DeviceIndex",
    "attachment.instance-id": "Attachment.InstanceId",
    "attachment.instance-owner-id": "Attachment.InstanceOwnerId",
    "attachment.status": "Attachment.Status",
    "availability-zone": "AvailabilityZone",
    "description": "Description",
    "group-id": "Groups.GroupId",
    "group-name": "Groups.GroupName",
    "interface-type": "InterfaceType",
    "ipv6-addresses.ipv6-address": "Ipv6Addresses.Ipv6Address",
    "mac-address": "MacAddress",
    "network-interface-id": "NetworkInterfaceId",
    "owner-id": "OwnerId",
    "private-ip-address": "PrivateIpAddresses.PrivateIpAddress",
    "requester-managed": "RequesterManaged",
    "source-dest-check": "SourceDestCheck",
    "status": "Status",
    "subnet-id": "SubnetId",
    "tag-key": "TagSet.Key",
    "tag-value": "TagSet.Value",
    "vpc-id": "VpcId",
}
INSTANCE_FILTERS = {
    "availability-zone": "Placement.AvailabilityZone",
    "image-id": "ImageId",
    "instance-id": "InstanceId",
    "instance-state-code": "State.Code",
    "instance-state-name": "State.Name",
    "instance-type": "InstanceType",
    "instance.group-id": "SecurityGroups.GroupId",
    "private-dns-name": "PrivateDnsName",
    "private-ip-address": "PrivateIpAddress",
    "subnet-id": "SubnetId",
    "tag-key": "Tags.Key",
    "tag-value": "Tags.Value",
    "vpc-id": "VpcId",
    **{f"network-interface.{name}": f"NetworkInterfaces.{path}" for name, path in INTERFACE_FILTERS.items()},
}


def check_filter_limits(params):
    filters = params.get("Filters") or []
    values = [value for entry in filters for value in entry.get("Values") or []]
    if len(filters) > MAX_FILTERS or len(values) > MAX_VALUES:
        raise Ec2Error(
            "FilterLimitExceeded",
            f"A call takes at most {MAX_FILTERS} filters and {MAX_VALUES} filter values",
        )
    if any(len(value) > MAX_VALUE_LENGTH for value in values):
        raise Ec2Error("FilterLimitExceeded", f"A filter value has at most {MAX_VALUE_LENGTH} characters")


def filtered(items, params, paths):
    for entry in params.get("Filters") or []:
        read, accepts = _reader(entry.get("Name", ""), paths), _matcher(entry.get("Values") or [])
        items = [item for item in items if any(map(accepts, read(item)))]
    return items


def with_ids(items, key, ids, code):
    """One unknown id fails the whole call."""
    if not ids:
        return items
    found = [item for item in items if item[key] in ids]
    missing = sorted(set(ids) - {item[key] for item in found})
    if missing:
        raise Ec2Error(code, f"The ID '{', '.join(missing)}' does not exist")
    return found


def page(items, params, key, ids=None, largest=1000, default=None):
    """Return one page and the next token. A token is the last id, so it outlives deletions."""
    size, token = params.get("MaxResults"), params.get("NextToken")
    if size is not None and ids:
        raise Ec2Error("InvalidParameterCombination", "MaxResults cannot be used with IDs.")
    if size is not None and not 5 <= size <= largest:
        raise Ec2Error("InvalidParameterValue", f"MaxResults must be from 5 to {largest}.")
    if token and not token.startswith("after:"):
        raise Ec2Error("InvalidPaginationToken", "The pagination token is not valid.")
    size = size or default
    if not size and not token:
        return items, None
    after = (token or "").removeprefix("after:")
    rest = sorted((item for item in items if key(item) > after), key=key)
    if size and len(rest) > size:
        return rest[:size], f"after:{key(rest[size - 1])}"
    return rest, None


def _reader(name, paths):
    if name.startswith("tag:"):
        tags = paths["tag-key"].split(".")[0]
        return lambda item: [tag["Value"] for tag in item[tags] or () if tag["Key"] == name[4:]]
    if name not in paths:
        raise Ec2Error("InvalidParameterValue", f"The filter '{name}' is invalid")
    path = paths[name].split(".")
    return lambda item: _values(item, path)


def _values(value, path):
    if value is None:
        return []
    if isinstance(value, list):
        return [found for item in value for found in _values(item, path)]
    if path:
        return _values(value.get(path[0]), path[1:])
    return [str(value).lower() if isinstance(value, bool) else str(value)]


def _matcher(values):
    """`*` and `?` are wildcards unless a backslash comes first."""
    if not any(re.search(r"[*?\\]", value) for value in values):
        return set(values).__contains__
    wildcards = {"*": ".*", "?": ".?"}
    patterns = (
        "".join(wildcards.get(part) or re.escape(part[-1]) for part in re.findall(r"\\.|.", value)) for value in values
    )
    return re.compile("|".join(patterns), re.DOTALL).fullmatch
