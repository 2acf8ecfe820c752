"""What the doctor says that security groups let through."""

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.audit.doctor.groups import Party, passing

FRONT, API = Party("front", ("sg-f",), ("10.0.1.0/24",)), Party("api", ("sg-a", "sg-b"), ("10.0.2.7/32",))
OUT = {"IpProtocol": "-1", "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}
FROM_FRONT = {"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": "sg-f"}]}
SHUT = "nothing, as no inbound rule of sg-a or sg-b admits it"


def tcp(rule, first, last):
    return {**rule, "IpProtocol": "tcp", "FromPort": first, "ToPort": last}


def from_cidr(cidr):
    return {"IpProtocol": "-1", "IpRanges": [{"CidrIp": cidr}]}


@pytest.mark.parametrize(
    ("outbound", "inbound", "expected"),
    [
        ([OUT], [], SHUT),
        ([OUT], [from_cidr("10.0.3.0/24"), {**FROM_FRONT, "UserIdGroupPairs": [{"GroupId": "sg-a"}]}], SHUT),
        ([OUT], [{"IpProtocol": "-1", "Ipv6Ranges": [{"CidrIpv6": "::/0"}]}], SHUT),
        ([from_cidr("10.0.2.8/32")], [FROM_FRONT], "nothing, as no outbound rule of sg-f allows it"),
        ([OUT], [FROM_FRONT, tcp(FROM_FRONT, 443, 443)], "everything"),
        ([OUT], [tcp(from_cidr("10.0.0.0/16"), 443, 443), {**FROM_FRONT, "IpProtocol": "1"}], "icmp, tcp 443"),
        ([tcp(OUT, 0, 90)], [tcp(FROM_FRONT, 80, 99)], "tcp 80-90"),
        (
            [tcp(OUT, 80, 80)],
            [tcp(FROM_FRONT, 443, 443)],
            "nothing, as no outbound rule of sg-f allows what sg-a or sg-b admits",
        ),
        ([OUT], [from_cidr("10.0.1.0/25")], "everything (perhaps only for some addresses)"),
        (
            [OUT],
            [tcp({"PrefixListIds": [{"PrefixListId": "pl-1"}]}, 22, 22)],
            "tcp 22 (perhaps only for some addresses)",
        ),
    ],
)
def test_traffic_passes_only_where_the_senders_and_the_receivers_groups_both_allow_it(outbound, inbound, expected):
    described = {"sg-f": {"IpPermissionsEgress": outbound}, "sg-a": {}, "sg-b": {"IpPermissions": inbound}}
    assert passing(FRONT, API, described, "ipv4") == expected
