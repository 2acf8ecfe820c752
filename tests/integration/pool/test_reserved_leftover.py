"""A reserved address that is still on the node from an earlier start."""

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput

ADDRESS = "10.0.15.4"


@pytest.mark.parametrize("is_taken", [False, True])
def test_a_start_gets_it_only_if_no_other_node_has_taken_it_meanwhile(rig, timed_cloud, is_taken):
    timed_cloud.reserve(ADDRESS)
    first, second = (rig(reserved_addresses=[{"address": ADDRESS, "allow_reassignment": True}]) for _ in range(2))
    first.settle()
    second.settle()
    (old,) = first.ask(chosen=(ADDRESS,))
    if is_taken:
        second.ask(chosen=(ADDRESS,))
    first.release(old)

    if is_taken:
        with pytest.raises(InvalidInput, match=second.instance.instance_id):
            first.ask(chosen=(ADDRESS,))
    else:
        assert first.ask(chosen=(ADDRESS,))[0].address == ADDRESS
    assert timed_cloud.place_of(ADDRESS).instance_id == (second if is_taken else first).instance.instance_id
