import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ports import mappings


def on(address, container_port=80):
    return mappings.parse("tcp", address, 8080, container_port)


@pytest.mark.parametrize(
    ("one", "other", "clash"),
    [
        ("", "::", True),
        ("", "10.0.0.5", True),
        ("::", "2001:db8::5", True),
        ("2001:DB8:0::5", "2001:db8::5", True),
        ("0.0.0.0", "::", False),
        ("0.0.0.0", "2001:db8::5", False),
        ("2001:db8::5", "2001:db8::6", False),
    ],
)
def test_two_mappings_of_a_port_clash_only_where_they_share_an_address(one, other, clash):
    assert on(one).clashes_with(on(other)) == on(other).clashes_with(on(one)) == clash


def test_one_container_may_lead_each_family_to_another_port_but_no_family_to_two():
    assert len(mappings.of_one_container([on("0.0.0.0"), on("::", 81)])) == 2
    with pytest.raises(InvalidInput, match=r"8080:80/tcp and \[::\]:8080:81/tcp publish one port"):
        mappings.of_one_container([on(""), on("::", 81)])


@pytest.mark.parametrize("address", ["::1", "fe80::5", "2001:db8::5%eth0"])
def test_an_address_that_the_kernel_cannot_forward_from_is_refused(address):
    with pytest.raises(InvalidInput, match="cannot forward"):
        on(address)
