"""A quick, seeded pass over each fuzz target. `scripts/fuzz` searches at length."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzz.choices import Choices
from tests.fuzz.targets import TARGETS

inputs = st.binary(max_size=200) | st.integers(0, 2**32).map(lambda seed: random.Random(seed).randbytes(600))


@pytest.mark.parametrize("name", TARGETS)
@settings(derandomize=True, deadline=None, max_examples=150)
@given(data=inputs)
def test_a_parser_keeps_its_promise(name, data):
    TARGETS[name](Choices(data))
