"""Complex numbers, transforms, linear algebra and sorts, beside NumPy and XLA."""

import ctypes
import pickle
import subprocess
from concurrent.futures import ThreadPoolExecutor

import isoform
import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal

rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def in_64_bits():
    rng.bit_generator.state = np.random.default_rng(0).bit_generator.state
    with jax.enable_x64(True):
        yield


def normal(*shape, dtype=np.float64):
    values = rng.standard_normal(shape)
    is_complex = np.dtype(dtype).kind == "c"
    return (values + 1j * rng.standard_normal(shape) if is_complex else values).astype(dtype)


def adjoint(a):
    return a.swapaxes(-1, -2).conj()


def compiled(function, *arguments, **options):
    lowered = jax.jit(function).lower(*arguments)
    return isoform.compile(lowered, require_proved_kernels=True, **options)


def assert_close(got, want, units=200):
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        eps = np.finfo(b.dtype).eps if b.dtype.kind in "fc" else 0
        scale = np.abs(np.nan_to_num(np.asarray(b), posinf=0, neginf=0)).max(initial=0)
        assert_allclose(a, b, rtol=0, atol=units * eps * scale)


def agrees_with_xla(function, *arguments, units=200, **options):
    kernel = compiled(function, *arguments, **options)
    assert_close(kernel(*arguments), jax.jit(function)(*arguments), units)
    return kernel


FUNCTIONS = """abs sqrt exp expm1 log log1p sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh
    arccosh arctanh reciprocal square sign"""


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_functions_keep_their_digits(dtype):
    z = normal(600, dtype=dtype) * np.repeat([1e-12, 1e-3, 0.5, 1, 4, 15], 100).astype(dtype)
    results = compiled(lambda z: [getattr(jnp, name)(z) for name in FUNCTIONS.split()], z)(z)
    wide = z.astype(np.clongdouble)
    for name, got in zip(FUNCTIONS.split(), results, strict=True):
        want = getattr(np, name)(wide)
        if name == "log1p":  # NumPy adds the 1.
            want = np.where(abs(wide) < 1e-2, -sum((-wide) ** k / k for k in range(1, 12)), want)
        assert (abs(got - want) <= 8 * np.finfo(dtype).eps * abs(want)).all(), name


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_division_abs_and_sqrt_work_at_the_ends_of_the_range(dtype):
    limits = np.finfo(dtype)
    sizes = np.array([limits.max / 6, limits.max**0.6, 1, limits.tiny**0.6, limits.tiny * 8])
    x, y = ((sizes * factor).astype(dtype) for factor in (3 + 4j, 4 - 3j))
    quotient, size, root = compiled(lambda x, y: (x / y, abs(x), jnp.sqrt(x)), x, y)(x, y)
    assert_allclose(quotient, 1j, rtol=4 * limits.eps)
    assert_allclose(size, 5 * sizes, rtol=4 * limits.eps)
    assert_allclose(root, (2 + 1j) * np.sqrt(sizes), rtol=4 * limits.eps)


def test_the_sign_of_zero_picks_the_side_of_a_branch_cut():
    z = np.array([complex(-4, 0.0), complex(-4, -0.0), 0, complex(1, np.inf)])
    root, logarithm = compiled(lambda z: (jnp.sqrt(z), jnp.log(z)), z)(z)
    assert_array_equal(root, np.sqrt(z))
    assert_allclose(logarithm.imag, np.angle(z))


def test_complex_arrays_pass_through_loops_scatters_and_sorts():
    def function(z, at):
        grown = lax.fori_loop(0, 3, lambda _, z: z * z[::-1] + 1j, z)
        chosen = lax.cond(z[0].real > 0, jnp.conj, jnp.negative, grown.at[at].add(2j))
        return jnp.sort(chosen), jnp.cumsum(z), jnp.prod(z), jnp.convolve(z, z[:3]), z[at]

    agrees_with_xla(function, normal(12, dtype=np.complex128), np.array([3, 3, 7]))


def test_complex_arguments_stay_complex_in_every_interface(cli, tmp_path):
    z, w = normal(3, 4, dtype=np.complex64), normal(4, dtype=np.complex64)
    text = jax.jit(lambda z, w: (z @ w, abs(z))).lower(z, w).as_text()
    want = z @ w, abs(z)
    assert_close(isoform.interpret(text, z, w), want)
    assert_close(pickle.loads(pickle.dumps(isoform.compile(text, constants={1: w})))(z), want)
    (tmp_path / "p.mlir").write_text(text)
    np.savez(tmp_path / "in.npz", in0=z.astype(">c8"), in1=w)
    cli("run", tmp_path / "p.mlir", tmp_path / "in.npz", "--check", "-o", tmp_path / "out.npz")
    assert_close(tuple(np.load(tmp_path / "out.npz").values()), want)
    cli("compile", tmp_path / "p.mlir", "-o", tmp_path / "p.so")
    assert_close(isoform.load(tmp_path / "p.so")(z, w), want)
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 4"), np.complex64)
    assert_close(isoform.compile(jax.export.export(jax.jit(jnp.conj))(spec))(z), z.conj())
    with pytest.raises(isoform.Error, match="must be complex64"):
        isoform.compile(text)(z.real, w)
    with pytest.raises(isoform.Error, match="complex numbers cannot be printed"):
        isoform.optimize(text)


@pytest.mark.parametrize("shape", [(1,), (2, 30), (3, 64), (130,), (263,), (1000,), (6, 5, 66)])
def test_transforms_of_every_kind(shape):
    def transforms(module, x, z):
        fft = module.fft
        return fft.fftn(z), fft.ifftn(z), fft.rfftn(x), fft.irfftn(z, shape, range(len(shape)))

    x, z = normal(*shape), normal(*shape, dtype=np.complex128)
    got = compiled(lambda x, z: transforms(jnp, x, z), x, z)(x, z)
    assert_close(got, transforms(np, x, z), units=16)


def factorizations(a, b):
    positive = a @ adjoint(a) + jnp.eye(a.shape[-1], dtype=a.dtype)
    lower = jnp.linalg.cholesky(positive)
    solves = [
        lax.linalg.triangular_solve(lower, x, left_side=left, lower=True, **how)
        for left, x in ((True, b), (False, adjoint(b)), (True, b[..., :1]), (False, a[..., :1, :]))
        for how in ({}, {"transpose_a": True, "conjugate_a": True}, {"transpose_a": True})
    ]
    return lower, solves, lax.linalg.lu(a), lax.linalg.lu(b), jnp.linalg.qr(b), jnp.linalg.det(a)


@pytest.mark.parametrize(
    ("shape", "dtype", "numerics"),
    [
        ((3, 3), np.float64, "strict"),
        ((9, 4, 4), np.float32, "relaxed"),
        ((2, 1, 20, 20), np.float64, "relaxed"),
        ((2, 5, 5), np.complex64, "relaxed"),
    ],
)
def test_factorizations_and_solves(shape, dtype, numerics):
    a, b = normal(*shape, dtype=dtype), normal(*shape[:-1], 2, dtype=dtype)
    agrees_with_xla(factorizations, a, b, numerics=numerics)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_spectra(dtype):
    def spectra(a, b):
        values, vectors = jnp.linalg.eigh(a + adjoint(a))
        u, s, vt = jnp.linalg.svd(b, full_matrices=False)
        general, right = jnp.linalg.eig(a)
        form, basis = lax.linalg.schur(a)
        q, r, columns = lax.linalg.qr(a, pivoting=True)
        whole = lax.linalg.svd(b, algorithm=lax.linalg.SvdAlgorithm.QR)
        return (
            (values, (vectors * values[:, None]) @ adjoint(vectors), jnp.linalg.eigvalsh(a)),
            (s, (u * s[:, None]) @ vt, jnp.linalg.svdvals(b), whole[1], jnp.linalg.pinv(b)),
            ((right * general[:, None]) @ jnp.linalg.inv(right), basis @ form @ adjoint(basis)),
            (q, r, columns, jsp.linalg.hessenberg(a), lax.linalg.tridiagonal(a + adjoint(a))),
            lax.linalg.tridiagonal_solve(a[:, 0], a[:, 1] + 4, a[:, 2], b),
            lax.linalg.ormqr(a, a[:, 0] / 8, b),
        )

    agrees_with_xla(spectra, normal(2, 6, 6, dtype=dtype), normal(2, 6, 3, dtype=dtype), units=2000)


@pytest.mark.parametrize("size", [3, 24])
def test_singular_input_gives_what_jax_gives(size):
    def attempts(a):
        failed = jnp.linalg.cholesky(-a), jnp.linalg.svd(a / 0, compute_uv=False)
        return failed, jnp.linalg.det(a), jnp.isfinite(jnp.linalg.solve(a, a[0] + 1)).all()

    a = np.ones((size, size))
    for got, want in zip(compiled(attempts, a)(a), jax.tree.leaves(attempts(a)), strict=True):
        assert_array_equal(got, want)


def test_small_matrices_are_written_out_and_large_ones_are_called():
    def routines(*shape):
        a = normal(*shape)
        report = compiled(lambda a: (jnp.linalg.solve(a, a), jnp.linalg.inv(a)), a).report
        return [kernel["name"] for kernel in report["kernels"] if "trf" in kernel["name"]]

    assert routines(64, 3, 3) == []
    assert routines(40, 40) == ["dgetrf"]  # One factorization serves both.


def test_threads_change_no_bit_of_a_batch():
    a = normal(8, 60, 60)
    alone, shared = (compiled(jnp.linalg.eigh, a, threads=n) for n in (1, 3))
    with ThreadPoolExecutor(3) as pool:
        for results in pool.map(shared, [a] * 6):
            for got, want in zip(results, alone(a), strict=True):
                assert_array_equal(got, want)


def test_a_standalone_library_brings_its_own_lapack(cli, tmp_path):
    a = normal(30, 30)
    (tmp_path / "p.mlir").write_text(jax.jit(jnp.linalg.inv).lower(a).as_text())
    for name in "one.so", "one.o", "two.o":
        cli("compile", tmp_path / "p.mlir", "-o", tmp_path / name)
    assert_close(isoform.load(tmp_path / "one.so")(a), np.linalg.inv(a), units=2000)
    needed = subprocess.check_output(["readelf", "-d", tmp_path / "one.so"], text=True)
    assert "blas" not in needed and "fortran" not in needed
    subprocess.check_call(["cc", "-shared", "-o", "both.so", "one.o", "two.o", "-lm"], cwd=tmp_path)
    result = np.empty_like(a)
    pointers = [ctypes.byref(ctypes.c_void_p(array.ctypes.data)) for array in (a, result)]
    assert ctypes.CDLL(str(tmp_path / "both.so")).two_call(*pointers, None) == 0
    assert_close(result, np.linalg.inv(a), units=2000)
    foreign = "--target", "aarch64-linux-gnu", "-o", tmp_path / "arm.o"
    refusal = cli("compile", tmp_path / "p.mlir", *foreign, status=None)
    assert "needs LAPACK's dgetrf" in refusal.stderr


def hard_keys(shape, dtype):
    if np.dtype(dtype).kind != "f":
        return rng.integers(-50, 50, shape).astype(dtype)
    odd = rng.choice([0.0, -0.0, np.nan, np.inf, -np.inf, 1.0], shape)
    return np.where(rng.random(shape) < 0.2, odd, normal(*shape)).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.uint32])
@pytest.mark.parametrize("shape", [(7, 9), (700, 3), (2, 5000)])
def test_sorts_are_stable_and_keep_every_bit(shape, dtype):
    def sorts(x, y):
        axis = int(np.argmax(shape))
        tops = [lax.top_k(jnp.moveaxis(x, axis, -1), k) for k in (1, 7)]
        both = lax.sort((y, x), axis, num_keys=2)
        return jnp.sort(x, axis), jnp.argsort(x, axis, descending=True), both, tops

    x, y = hard_keys(shape, dtype), hard_keys(shape, np.int32) // 20
    kernel = compiled(sorts, x, y)
    for got, want in zip(kernel(x, y), jax.tree.leaves(sorts(x, y)), strict=True):
        assert got.tobytes() == np.asarray(want).tobytes()
    assert not any(each["name"] == "sort" for each in kernel.report["kernels"])


@pytest.mark.parametrize("length", [40, 4096, 9001])
def test_the_first_extreme_is_found_and_nan_wins(length):
    x = rng.integers(-9, 9, (5, length)).astype(np.float32)
    x[1, -2:], x[2], x[3, -1], x[4, 0] = np.nan, -np.inf, 10, -10
    whole = np.nan_to_num(x, posinf=0, neginf=0).astype(np.int32)
    agrees_with_xla(
        lambda x, n: [f(a, 1) for f in (jnp.argmax, jnp.argmin) for a in (x, n)], x, whole
    )


def test_the_inverse_error_function_is_within_four_units():
    tails = 1 - np.logspace(-16, -1, 300)
    x = np.concatenate([np.linspace(-1, 1, 2001), tails, np.logspace(-300, -1, 300)])
    want = pytest.importorskip("scipy.special").erfinv(x)
    assert_allclose(compiled(lax.erf_inv, x)(x), want, rtol=4 * np.finfo(float).eps)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("name", ["arcsin", "arccos", "arccosh", "arctan", "arctanh"])
def test_inverse_functions_far_from_the_origin(name, dtype):
    largest = np.finfo(dtype).max * 0.9
    z = np.array([1e10, -1e10j, 3e9 - 4e9j, -2e12 + 5j, complex(largest, largest), np.inf], dtype)
    got, want = compiled(getattr(jnp, name), z)(z), getattr(np, name)(z)
    tolerances = {"rtol": 4 * np.finfo(dtype).eps, "atol": np.finfo(dtype).tiny}
    assert_allclose(got.view(got.real.dtype), want.view(got.real.dtype), **tolerances)


@pytest.mark.parametrize("length", [8, 9, 257])
def test_what_is_real_in_a_transform_is_exactly_so(length):
    x = normal(length) - 3
    assert compiled(lambda x: jnp.angle(jnp.fft.rfft(x)[0]), x)(x) == np.pi
    half = np.fft.rfft(x) + np.where(np.arange(length // 2 + 1) == 0, 1e12j, 0)
    assert_close(compiled(lambda z: jnp.fft.irfft(z, length), half)(half), x)


def test_the_inverse_transform_of_an_even_spectrum_lies_above_the_cut():
    z = np.array([-4, -2, -3, -2], np.complex128)
    assert_array_equal(compiled(lambda z: jnp.angle(jnp.fft.ifft(z)[0]), z)(z), np.pi)


def test_the_first_true_flag():
    flags = normal(6, 5000) > 3.7
    assert_array_equal(compiled(lambda m: m.argmax(1), flags)(flags), flags.argmax(1))
