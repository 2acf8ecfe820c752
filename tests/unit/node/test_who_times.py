"""The times that `vpcnet who --at` takes, as flow logs, consoles and people write them."""

import pytest

from ansible_collections.vpcnet.cni.plugins.module_utils._core.bin import who_text
from ansible_collections.vpcnet.cni.plugins.module_utils._core.errors import InvalidInput


@pytest.mark.parametrize(
    "text",
    [
        *("1700000040", " 1700000040\n", "1700000040000", "1700000040.0", "2023-11-14T22:14:00Z", "2023-11-14 22:14"),
        *(
            "2023-11-14 22:14:00 UTC",
            "2023-11-14T22:14:00.000Z",
            "2023-11-14T23:14:00+01:00",
            "2023-11-14 17:14:00 -0500",
        ),
    ],
)
def test_each_spelling_is_the_same_moment(text):
    assert who_text.parse_time(text) == 1_700_000_040


@pytest.mark.parametrize(
    "text", ["", "01/02/2024 10:00", "2023-11-14", "10:15", "2023-13-01 10:00", "2023-11-14 10:00 EST", "9" * 400]
)
def test_what_is_no_certain_moment_is_refused(text):
    with pytest.raises(InvalidInput, match="write seconds since 1970, or a time such as"):
        who_text.parse_time(text)


def test_a_time_to_come_is_refused():
    with pytest.raises(InvalidInput, match="still to come"):
        who_text.parse_time("2999-01-01T00:00:00Z")
