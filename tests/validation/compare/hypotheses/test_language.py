"""The text of a hypothesis means what arithmetic says, and nothing else is accepted."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from validation import InputError
from validation.compare.hypotheses.forms import Entry
from validation.compare.hypotheses.names import Names
from validation.compare.hypotheses.parser import parse

AXES = {"a": [], "b": [], "c": [], "dose": [[2, 1, "high, [very]"]], "m": [["x", "y"], [0, 1, 2]]}
NAMES = Names([*AXES], AXES.__getitem__, {"I(a**2):b": Entry("w", ((3, 1.0),), "I(a**2):b")})
VALUES = dict(zip("abc", np.random.default_rng(0).normal(size=(3, 500)), strict=True))

expressions = st.recursive(
    st.sampled_from(["a", "b", "c", "0.5", "2"]),
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*"), inner),
        st.builds("{}({})".format, st.sampled_from(["abs", "-"]), inner),
    ),
    max_leaves=4,
)
relations = st.builds("{} {} {}".format, expressions, st.sampled_from("<>"), expressions)


@pytest.mark.slow
@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(relations, min_size=1, max_size=3))
def test_the_cells_hold_each_point_of_the_region_once(parts):
    gaps = [eval(p.replace(" < ", " - ").replace(" > ", " - "), dict(VALUES)) for p in parts]
    clear = np.all([np.broadcast_to(abs(gap) > 1e-9, 500) for gap in gaps], axis=0)
    wanted = np.all([np.broadcast_to(eval(part, dict(VALUES)), 500) for part in parts], axis=0)
    try:
        cells = parse(" and ".join(parts), NAMES)
    except InputError as error:
        if "no prior mass" in str(error):
            assert not wanted[clear].any()
        return
    counts = np.zeros(500)
    for cell in cells:
        inside = [(low < (x := form.at(VALUES))) & (x < high) for form, low, high in cell]
        counts += np.all(inside, axis=0)
    assert (counts == wanted)[clear].all()


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.text("abc dosem[](),.01e+-*/^<>=&`'\x00", max_size=14))
def test_any_text_is_read_or_refused(text):
    try:
        assert parse(text, NAMES)
    except InputError:
        return


@pytest.mark.parametrize(
    ("text", "variable", "place"),
    [
        ("dose[2] > 0", "dose", 0),  # a label before a position
        ("dose[0] > 0", "dose", 0),
        ("dose[high, [very]] > 0", "dose", 2),
        ("m['y', 1] > 0", "m", 4),
        ("I(a**2):b > 0", "w", 3),
    ],
)
def test_entries(text, variable, place):
    (((form, *_),),) = parse(text, NAMES)
    assert [(e.variable, e.weights) for e in form.entries()] == [(variable, ((place, 1.0),))]


def test_what_is_implied_is_dropped():
    assert len(parse("a > b > c and a > c", NAMES)[0]) == 2
    assert len(parse("a = b and b = c and a = c", NAMES)[0]) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dos[1] > 0", r"nearest names are 'dose\[1\]'"),
        ("dose > 0", "has 3 entries"),
        ("dose[7] > 0", "nothing named"),
        ("a > b > c > a", "no prior mass"),
        ("a = 1 and a < 0", "no prior mass"),
        ("abs(a) < -1", "no prior mass"),
        ("a > a", "says nothing"),
        ("a / 0 > 1", "not finite"),
        ("a != 0", "test the equality"),
        ("a > 0 or b > 0", "only 'and'"),
        ("a", "expected ="),
        ("__import__('os').getcwd() > 0", "nothing named"),
        ("(" * 500 + "a > 0", "too deeply"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        parse(text, NAMES)
