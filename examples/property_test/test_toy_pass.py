"""A property-based test finds a fault in a toy pass, and shrinks it. Run it with pytest."""

import operator
import re

import isoform
import pytest
from isoform import testing

REVERSE = re.compile(r"(%\w+) = stablehlo.reverse (%\w+), dims = \[([\d, ]*)\]")
DOMAIN = {"ops": ["reverse", "transpose", "add", "slice"], "dtypes": ["float32"]}


def merge_reverses(text, join):
    """Makes one reverse of two in a row. `join` gives its axes from theirs."""
    known = {}

    def merged(match):
        name, operand, axes = match[1], match[2], set(map(int, re.findall(r"\d+", match[3])))
        if operand in known:
            operand, axes = known[operand][0], join(known[operand][1], axes)
        known[name] = operand, axes
        return f"{name} = stablehlo.reverse {operand}, dims = {sorted(axes)}"

    return REVERSE.sub(merged, text)


def keeps_results(join):
    def holds(case):
        after = merge_reverses(case.text(), join)
        testing.assert_same(isoform.interpret(after, *case.arguments), case.expected)

    return holds


def test_the_pass_is_right_if_a_second_reverse_undoes_the_first():
    testing.check(keeps_results(operator.xor), **DOMAIN)


def test_the_planted_fault_is_found_and_shrunk():
    with pytest.raises(testing.Falsified) as found:
        testing.check(keeps_results(operator.or_), **DOMAIN)
    print(found.value)
    case = found.value.case
    assert re.findall(r"stablehlo\.(\w+)", case.text()) == ["reverse", "reverse"]
    assert case.arguments[0].size <= 8
