"""isoform.onnxruntime beside the package that it stands for."""

import isoform
import numpy as np
import onnx
import onnxruntime
import pytest
from isoform import onnxruntime as stand_in
from numpy.testing import assert_array_equal
from onnx_models import Op, assert_alike, normal, parsed

MODEL = parsed(
    """g (float[batch, 3] x, int64[?] at, float[3] bias) => (float[batch, 3] y, float[?, 3] rows) {
      y = Add(x, bias)
      rows = Gather(y, at)
    }""",
    bias=np.float32([1, 2, 3]),
)
MODEL.producer_name, MODEL.doc_string, MODEL.model_version = "tests", "Adds a bias.", 4
onnx.helper.set_model_props(MODEL, {"rate": "22050"})
BYTES = MODEL.SerializeToString()
FEED = {"x": normal(4, 3), "at": np.array([3, 0])}


@pytest.fixture(scope="module")
def sessions():
    def session_of(package):
        options = package.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        options.graph_optimization_level = package.GraphOptimizationLevel.ORT_ENABLE_ALL
        return package.InferenceSession(BYTES, options, providers=["CPUExecutionProvider"])

    return session_of(stand_in), session_of(onnxruntime)


@pytest.mark.parametrize("names", [None, [], ["rows"], ["rows", "y"]])
@pytest.mark.parametrize("more", [{}, {"bias": normal(3)}])
def test_runs_alike(sessions, names, more):
    assert_alike(*(session.run(names, FEED | more) for session in sessions))


def test_describes_the_model_alike(sessions):
    def described(session):
        meta = session.get_modelmeta()
        sides = session.get_inputs(), session.get_overridable_initializers()
        return (
            [[(a.name, a.type, a.shape) for a in side] for side in sides],
            [(a.name, a.type, a.shape[1]) for a in session.get_outputs()],
            (meta.producer_name, meta.graph_name, meta.description, meta.version),
            meta.custom_metadata_map,
            session.get_providers(),
        )

    assert described(sessions[0]) == described(sessions[1])


@pytest.mark.parametrize(
    ("names", "feed", "cause"),
    [
        (None, {"x": FEED["x"]}, "lacks the inputs .'at'"),
        (None, FEED | {"z": normal(1)}, "no input named 'z'"),
        (["z"], FEED, "no output named 'z'"),
        (None, FEED | {"x": normal(4, 2)}, "'x'"),
    ],
)
def test_a_wrong_call_names_its_cause(sessions, names, feed, cause):
    with pytest.raises(isoform.Error, match=cause):
        sessions[0].run(names, feed)


def test_what_cannot_be_honoured_is_refused_by_name():
    options = stand_in.SessionOptions()
    with pytest.raises(isoform.Error, match="CUDAExecutionProvider"):
        isoform.InferenceSession(BYTES, providers=["CUDAExecutionProvider"])
    with pytest.raises(isoform.Error, match="disabled_optimizers"):
        isoform.InferenceSession(BYTES, disabled_optimizers=["GeluFusion"])
    with pytest.raises(isoform.Error, match="set_denormal_as_zero"):
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
    with pytest.raises(isoform.Error, match="profile_file_prefix"):
        options.profile_file_prefix = "run"
    with pytest.raises(isoform.Error, match="gpu_graph_id"):
        stand_in.RunOptions().add_run_config_entry("gpu_graph_id", "1")
    options.enable_profiling = True
    with pytest.raises(isoform.Error, match="enable_profiling"):
        isoform.InferenceSession(BYTES, options)


def test_the_package_seeds_its_sessions(monkeypatch):
    monkeypatch.setattr(stand_in, "_seed", None)
    model = Op("RandomNormal", shape=[4]).model.SerializeToString()
    stand_in.set_seed(2)
    assert_array_equal(*(isoform.InferenceSession(model).run(None, {}) for _ in range(2)))


def test_one_error_lists_all_that_is_missing():
    model = parsed(
        """g (string[2] s, float[2] x) => (string[2] t, float[2] y) {
          t = StringNormalizer(s)
          u = my.domain.Fancy(x)
          y = Relu<sharpness = 2>(u)
        }"""
    )
    with pytest.raises(isoform.Error) as refusal:
        isoform.InferenceSession(model.SerializeToString())
    for missing in ("StringNormalizer", "Fancy", "sharpness", "string"):
        assert missing in str(refusal.value)


def test_an_input_may_be_named_out():
    model = parsed(
        "g (float[2] x, float[2] out) => (float[2] y) { y = Add(x, out) }", out=normal(2)
    )
    feed = {"x": np.ones(2, np.float32), "out": np.full(2, 10, np.float32)}
    (y,) = stand_in.InferenceSession(model.SerializeToString()).run(None, feed)
    assert y.tolist() == [11, 11] and feed["out"].tolist() == [10, 10]
