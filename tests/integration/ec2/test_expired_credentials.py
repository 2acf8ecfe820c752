"""Credentials that have expired even when new, as all have on a host whose clock is far ahead."""

from ansible_collections.vpcnet.cni.plugins.module_utils._core.ec2 import calls
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ec2.client import Client, Connection
from ansible_collections.vpcnet.cni.plugins.module_utils._core.pool.steps import DescribeSubnets


def test_they_are_a_failure_that_names_the_clock_and_ends_with_its_cause(cloud, monkeypatch):
    for name, value in cloud.environment(cloud.launch().name).items():
        monkeypatch.setenv(name, value)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "dummy")
    monkeypatch.setenv("AWS_CREDENTIAL_EXPIRATION", "2001-01-01T00:00:00Z")
    client, step = Client(Connection(cloud.region)), DescribeSubnets(cloud.vpc_id, cloud.zone)
    failure = calls.perform(client, step).failure
    assert failure.not_processed and "clock" in failure.message
    monkeypatch.delenv("AWS_CREDENTIAL_EXPIRATION")
    assert calls.perform(client, step).failure is None
