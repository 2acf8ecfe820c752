"""What a checkout may lack outside CI."""

import os

import pytest


def require(present, remedy):
    """Without it the test is skipped, but in CI it fails."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(remedy)
