"""Which of a test's cases `make test` runs."""

import pytest


def first_of(cases, count=1):
    """For `parametrize`. The later cases only repeat the first in other settings, and are left to `make test-all`."""
    cases = list(cases)
    later = [case if isinstance(case, tuple) else (case,) for case in cases[count:]]
    return [*cases[:count], *(pytest.param(*values, marks=pytest.mark.extended) for values in later)]
