"""The examples of docs/rules.md do what the page says."""

import json
import re
from pathlib import Path

import isoform
import numpy as np
import pytest

GUIDE = (Path(__file__).parents[2] / "docs/rules.md").read_text()
EXAMPLES = re.findall(r"```rules ?(\w*)\n(.*?)```", GUIDE, re.DOTALL)


@pytest.mark.parametrize(
    ("verdict", "text"), EXAMPLES, ids=[re.search(r"rule (\w+)", e[1])[1] for e in EXAMPLES]
)
def test_example_gets_its_verdict(cli, tmp_path, verdict, text):
    path = tmp_path / "mine.rules"
    path.write_text(text)
    proofs = json.loads(cli("prove", path, "--json", status=3 if verdict else 0).stdout)
    assert {proof["verdict"] for proof in proofs} == {verdict or "proved"}


def test_first_example_rewrites_a_program(tmp_path):
    path = tmp_path / "mine.rules"
    path.write_text(EXAMPLES[0][1])
    program = """func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
      %0 = stablehlo.ceil %x : tensor<64xf32>
      %1 = stablehlo.floor %0 : tensor<64xf32>
      return %1 : tensor<64xf32>
    }"""
    assert "floor" in isoform.optimize(program).text
    assert "floor" not in isoform.optimize(program, rules=[path]).text
    x = np.linspace(-3, 3, 64, dtype=np.float32)
    np.testing.assert_array_equal(isoform.compile(program, rules=[path])(x), np.ceil(x))
