import pytest
from integration.in_process import client, clock, cloud  # noqa: F401


@pytest.fixture
def subnet(cloud):  # noqa: F811
    return cloud.create_subnet("10.0.32.0/24")
