"""The other tests here rely on being told of a fault that never struck."""

import pytest
from botocore.config import Config
from botocore.exceptions import ClientError
from integration.pool.strict_cloud import StrictCloud


@pytest.fixture
def strict():
    with StrictCloud() as made:
        yield made


@pytest.fixture
def client(strict):
    return strict.client(config=Config(retries={"total_max_attempts": 1}))


def test_a_fault_is_idle_until_a_later_call_of_its_own_action_meets_it(strict, client):
    strict.fault("throttle", action="DescribeSubnets", count=1)
    strict.fault("throttle", action="DescribeVpcs")
    assert len(strict.idle_faults()) == 2
    with pytest.raises(ClientError):
        client.describe_subnets()
    strict.fault("throttle", action="Describe*")
    assert [fault.action for fault in strict.idle_faults()] == ["DescribeVpcs", "Describe*"]


def test_no_reply_is_lost_for_a_call_that_ec2_refuses_anyway(strict, client):
    strict.fault("lost-reply")
    with pytest.raises(ClientError, match="NotFound"):
        client.delete_network_interface(NetworkInterfaceId="eni-0123456789abcdef0")
    assert [fault.kind for fault in strict.idle_faults()] == ["lost-reply"]
