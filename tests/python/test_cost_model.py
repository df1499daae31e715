import gzip
import json

import isoform
import pytest

CHAIN = """
func.func @main(%a: tensor<96x96xf32>, %b: tensor<96x96xf32>, %v: tensor<96xf32>)
    -> tensor<96xf32> {
  %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0]
      : (tensor<96x96xf32>, tensor<96x96xf32>) -> tensor<96x96xf32>
  %1 = stablehlo.dot_general %0, %v, contracting_dims = [1] x [0]
      : (tensor<96x96xf32>, tensor<96xf32>) -> tensor<96xf32>
  return %1 : tensor<96xf32>
}
"""

# Each root costs 3 alone, or 1 with a shared node that costs 3.
SHARING = {
    "root_eclasses": ["A", "B"],
    "nodes": {
        "shared": {"eclass": "S", "cost": 3},
        "a_alone": {"eclass": "A", "cost": 3},
        "a_part": {"eclass": "A", "children": ["shared"]},
        "b_alone": {"eclass": "B", "cost": 3},
        "b_part": {"eclass": "B", "children": ["shared"]},
    },
}


@pytest.mark.parametrize("method", ["fast", "exact"])
def test_extract_reads_plain_gzipped_and_piped_graphs(cli, tmp_path, method):
    text = json.dumps(SHARING, indent=1)
    (tmp_path / "g.json").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    (tmp_path / "g.json.gz").write_bytes(gzip.compress(text.encode()))
    for source in (tmp_path / "g.json", tmp_path / "g.json.gz", "-"):
        assert json.loads(cli("extract", source, "--method", method, input=text).stdout) == {
            "choices": {"A": "a_part", "B": "b_part", "S": "shared"},
            "cost": 5,
            "optimal": method == "exact",
        }


def test_extract_names_a_file_that_is_cut_short(cli, tmp_path):
    (tmp_path / "g.json.gz").write_bytes(gzip.compress(json.dumps(SHARING).encode())[:-20])
    assert "g.json.gz: unexpected end" in cli("extract", tmp_path / "g.json.gz", status=1).stderr


def test_bench_predicts_and_measures_each_kernel(cli):
    results = json.loads(cli("bench", "-", "--json", "--seconds", "0.01", input=CHAIN).stdout)
    assert results["optimized"]["predicted"] < results["original"]["predicted"] / 2
    for form in (results["original"], results["optimized"]):
        assert sum(k["predicted"] for k in form["kernels"]) == pytest.approx(form["predicted"])
        assert all(k["measured"] > 0 for k in form["kernels"])


@pytest.fixture(scope="module")
def calibration(cli, tmp_path_factory):
    path = tmp_path_factory.mktemp("calibration") / "rates.json"
    cli("calibrate", "-o", path, "--samples", "6")
    return json.loads(path.read_text())


@pytest.fixture
def predict_with(tmp_path, monkeypatch):
    def predict(text):
        (tmp_path / "rates.json").write_text(text)
        monkeypatch.setenv("ISOFORM_CALIBRATION", str(tmp_path / "rates.json"))
        return isoform.compile(CHAIN, optimize=False, threads=1).report["cost"]["after"]

    return predict


def slowed(calibration):
    rates = calibration["rates"].items()
    return calibration | {"rates": {k: v * 10 if "seconds" in k else v / 10 for k, v in rates}}


def test_compiles_predict_with_the_calibrated_rates(calibration, predict_with):
    usual = predict_with(json.dumps(calibration))
    assert predict_with(json.dumps(slowed(calibration))) == pytest.approx(10 * usual)


@pytest.mark.parametrize("change", [{"version": 0}, {"cpu": "another"}])
def test_a_calibration_for_another_version_or_cpu_is_not_used(calibration, predict_with, change):
    usual = predict_with(json.dumps(calibration | change))
    assert predict_with(json.dumps(slowed(calibration) | change)) == usual


def test_a_damaged_calibration_is_named(calibration, predict_with):
    negative = calibration | {"rates": calibration["rates"] | {"fmas": -1}}
    for text in ("", "{", json.dumps(negative), json.dumps(calibration | {"rates": 3})):
        with pytest.raises(isoform.Error, match=r"(?s)rates\.json.*isoform calibrate"):
            predict_with(text)
