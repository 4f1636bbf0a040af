"""Dividing recorded planes into complete grids."""

import itertools

from hypothesis import given
from hypothesis import strategies as st

from scotopic.data.io.formats.grids import complete_grids


@given(st.sets(st.tuples(*[st.integers(0, 3)] * 3)))
def test_each_place_is_covered_exactly_once(places):
    covered = [place for grid in complete_grids(places) for place in itertools.product(*grid)]
    assert sorted(covered) == sorted(places)
