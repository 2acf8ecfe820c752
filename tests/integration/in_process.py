"""The core in this process against the emulated EC2, on a clock that sleeping only advances."""

import time

import pytest
from botocore.config import Config

from ansible_collections.vpcnet.cni.plugins.module_utils._core import retry
from ansible_collections.vpcnet.cni.plugins.module_utils._core.ec2 import client as client_module
from ansible_collections.vpcnet.cni.plugins.module_utils._core.eni import ensure, executor


class Clock:
    def __init__(self):
        self.slept = 0.0
        self.on_sleep = lambda: None

    def time(self):
        return 1_800_000_000 + self.slept

    monotonic = time

    def sleep(self, seconds):
        self.slept += seconds
        self.on_sleep()
        time.sleep(0.001)  # the emulation's own threads get a turn


@pytest.fixture
def clock(monkeypatch):
    made = Clock()
    for module in (ensure, executor, retry):
        monkeypatch.setattr(module, "time", made)
    return made


@pytest.fixture
def cloud(clock, monkeypatch):
    from vpclab.ec2 import Cloud

    with Cloud(clock=clock.time) as made:
        boto = made.client(config=Config(retries={"total_max_attempts": 1}))
        monkeypatch.setattr(client_module.Client, "_connect", lambda self, action: boto)
        yield made


@pytest.fixture
def client(cloud):
    return client_module.Client(client_module.Connection(), retrying=True)
