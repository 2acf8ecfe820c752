"""What the seeded property tests draw their inputs from."""

from hypothesis import settings
from hypothesis import strategies as st

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=["too_slow"])

TEXT = st.text('ab@"\\[]{}=;/ \n\0é\ud800', max_size=8)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT


def documents(keys=TEXT, leaves=SCALARS):
    return st.recursive(leaves, lambda x: st.lists(x, max_size=3) | st.dictionaries(keys, x, max_size=3), max_leaves=6)


@st.composite
def spoiled(draw, original):
    at = draw(st.integers(0, len(original)))
    return original[:at] + draw(st.binary(max_size=4)) + original[at + draw(st.integers(0, 4)) :]
