"""The connection-tracking timeouts of an ENI and the ENA Express settings of an attachment.

The ranges are those of botocore's model. AWS does not document the error codes.
"""

from .wire import Ec2Error

TIMEOUT_RANGES = {"TcpEstablishedTimeout": (60, 432000), "UdpStreamTimeout": (60, 180), "UdpTimeout": (30, 60)}


def connection_tracking(specification):
    for name, seconds in (specification or {}).items():
        lowest, highest = TIMEOUT_RANGES[name]
        if not lowest <= seconds <= highest:
            raise Ec2Error("InvalidParameterValue", f"{name} must be from {lowest} to {highest} seconds.")
    return dict(specification or {})


def ena_express(specification, instance_type):
    """`instance_type` is an entry of DescribeInstanceTypes."""
    if not specification:
        return None
    enabled = bool(specification.get("EnaSrdEnabled"))
    udp = bool((specification.get("EnaSrdUdpSpecification") or {}).get("EnaSrdUdpEnabled"))
    if udp and not enabled:
        raise Ec2Error("InvalidParameterCombination", "ENA Express for UDP needs ENA Express to be enabled.")
    if enabled and not instance_type["NetworkInfo"].get("EnaSrdSupported"):
        raise Ec2Error(
            "InvalidParameterCombination",
            f"Instance type {instance_type['InstanceType']} does not support ENA Express.",
        )
    return {"EnaSrdEnabled": enabled, "EnaSrdUdpSpecification": {"EnaSrdUdpEnabled": udp}}
