import collections
import enum
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ptc_ssh.link import codec
from remote_bootstrap.lossless import JS_SAFE, NotLossless, snapshot

scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.text() | st.floats(-1e308, 1e308)
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=20)


def nested(depth):
    value = 0
    for _ in range(depth):
        value = [value]
    return value


def cycle():
    value = {"next": []}
    value["next"].append(value)
    return value


@settings(derandomize=True, deadline=None, max_examples=60)
@given(values)
def test_what_is_accepted_survives_both_codecs(value):
    there = json.loads(codec.dumps(snapshot(value)))
    assert repr(codec.loads(json.dumps(there).encode())) == repr(value)


def test_subclasses_become_plain_values_in_a_copy():
    class Colour(enum.StrEnum):
        RED = "red"

    inner = [enum.IntEnum("Level", "LOW").LOW]
    copy = snapshot(collections.OrderedDict({Colour.RED: (Colour.RED, inner, inner)}))
    assert repr(copy) == "{'red': ['red', [1], [1]]}"
    assert copy["red"][1] is not copy["red"][2]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"rows": [1, {"a b": {2}}]}, r"value.rows\[1\]\['a b'\] is of type set"),
        ([float("nan")], r"value\[0\] is nan"),
        (float("-inf"), "value is -inf"),
        (2**64, "more than 64 bits"),
        (-(2**63) - 1, "more than 64 bits"),
        (b"x", "type bytes"),
        ({"a": {1: 2}}, "value.a has the key 1 of type int"),
        (["é\ud800"], r"value\[0\] holds a lone surrogate at index 1"),
        ({"\udc80": 1}, "a key with a lone surrogate"),
        (cycle(), r"^value.next\[0\] contains itself"),
        (nested(129), "more than 128 deep"),
    ],
    ids=lambda case: type(case).__name__,
)
def test_a_refusal_gives_the_path(value, message):
    with pytest.raises(NotLossless, match=message):
        snapshot(value)


def test_the_limits_themselves_pass():
    assert snapshot(nested(128)) == nested(128)
    assert snapshot([2**53 - 1, 1 - 2**53], integers=JS_SAFE) == [2**53 - 1, 1 - 2**53]
    with pytest.raises(NotLossless, match="JavaScript"):
        snapshot(2**53, integers=JS_SAFE)
