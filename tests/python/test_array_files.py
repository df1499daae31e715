"""npy and npz files as NumPy writes and reads them, through `isoform run`."""

import ml_dtypes
import numpy as np
import pytest
from onnx.helper import make_node
from onnx_models import declare, model

CUBE = np.arange(24).reshape(2, 3, 4)
DTYPES = ["?", "i1", "<u2", ">i2", ">u4", "<i8", ">f2", "<f4", ">f8", ml_dtypes.bfloat16]
ARRAYS = [
    *(CUBE.astype(dtype) for dtype in DTYPES),
    np.asfortranarray(CUBE.astype(">f4")),
    np.array(2.5),
    np.zeros((3, 0), np.int32),
    np.arange(5, dtype=np.uint8),
]


def native(array):
    return (
        array.astype(array.dtype.newbyteorder("="), order="C") if array.dtype.kind != "V" else array
    )


def identity_program(folder, arrays):
    nodes = [make_node("Identity", [f"x{k}"], [f"y{k}"]) for k in range(len(arrays))]
    inputs = [declare(f"x{k}", native(array)) for k, array in enumerate(arrays)]
    path = folder / "identity.onnx"
    path.write_bytes(model(nodes, inputs, [n.output[0] for n in nodes]).SerializeToString())
    return path


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_every_kind_of_array_comes_back_from_an_npz(cli, tmp_path, save):
    save(
        tmp_path / "in.npz",
        note="not an array of numbers",
        **{f"x{k}": a for k, a in enumerate(ARRAYS)},
    )
    cli("run", identity_program(tmp_path, ARRAYS), tmp_path / "in.npz", "-o", tmp_path / "out.npz")
    for got, given in zip(np.load(tmp_path / "out.npz").values(), map(native, ARRAYS), strict=True):
        assert (got.shape, got.dtype.kind, got.tobytes()) == (
            given.shape,
            given.dtype.kind,
            given.tobytes(),
        )


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_each_npy_version_is_read_and_the_first_is_written(cli, tmp_path, version):
    with (tmp_path / "in.npy").open("wb") as file:
        np.lib.format.write_array(file, CUBE, version)
    cli("run", identity_program(tmp_path, [CUBE]), tmp_path / "in.npy", "-o", tmp_path / "out.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), CUBE)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "takes 192 bytes, but the file holds 191"),
        (lambda data: data[:40], "ends within the npy header"),
        (lambda data: data[:9], "ends within the npy header"),
        (lambda data: data.replace(b"<i8", b"<M8"), "dtype '<M8' is not supported"),
        (lambda data: data.replace(b"(2, 3", b"(2, x"), "header is malformed"),
        (lambda data: b"1, 2, 3\n4, 5, 6\n", "not an npy file"),
    ],
)
def test_a_bad_npy_is_refused_with_its_cause(cli, tmp_path, damage, message):
    path = tmp_path / "in.npy"
    np.save(path, CUBE)
    path.write_bytes(damage(path.read_bytes()))
    assert message in cli("run", identity_program(tmp_path, [CUBE]), path, status=1).stderr


def test_a_truncated_npz_is_refused_with_its_cause(cli, tmp_path):
    path = tmp_path / "in.npz"
    np.savez(path, x0=CUBE)
    path.write_bytes(path.read_bytes()[:200])
    assert "is truncated" in cli("run", identity_program(tmp_path, [CUBE]), path, status=1).stderr


def test_an_npz_has_the_same_bytes_in_every_time_zone(cli, tmp_path, monkeypatch):
    program, archives = identity_program(tmp_path, [CUBE]), set()
    np.save(tmp_path / "in.npy", CUBE)
    for zone in ("WEST+11", "EAST-12"):
        monkeypatch.setenv("TZ", zone)
        cli("run", program, tmp_path / "in.npy", "-o", tmp_path / "out.npz")
        archives.add((tmp_path / "out.npz").read_bytes())
    assert len(archives) == 1
