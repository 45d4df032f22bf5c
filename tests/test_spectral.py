"""Every route of the spectral kernel against a full SVD."""

import numpy as np
import pytest
from references import run_python, threshold_svd, truncate_svd, with_spectrum

import proxkit as pk

# name: (singular values for a short side of n, threshold)
SPECTRA = {
    "gap": lambda n: (np.r_[np.linspace(9, 5, 4), np.linspace(0.1, 0, n - 4)], 1.0),
    "exact rank": lambda n: (np.array([3.0, 2, 1]), 0.5),
    "repeated": lambda n: (np.r_[np.full(n // 8, 4.0), np.full(n - n // 8, 0.01)], 1.0),
    "clustered": lambda n: (np.r_[2 + 1e-9 * np.arange(6, 0, -1), np.full(n - 6, 0.2)], 2 + 3e-9),
    "at the threshold": lambda n: (np.r_[5, 1 + 1e-12, 1, 1 - 1e-12, np.full(n - 4, 0.1)], 1.0),
    "barely above a crowd": lambda n: (np.r_[50, 1.001, np.full(n - 2, 0.999)], 1.0),
    "flat": lambda n: (np.ones(n), 0.5),
    "slow decay": lambda n: (1 / np.arange(1, n + 1), 0.07),
    "16 decades, few kept": lambda n: (np.logspace(0, -16, n), 0.2),
    "16 decades, half kept": lambda n: (np.logspace(0, -16, n), 1e-8),
    "16 decades, most kept": lambda n: (np.logspace(0, -16, n), 1e-15),
    "huge offset": lambda n: (np.r_[1e8, np.linspace(2, 0, n - 1)], 1.0),
    "nothing kept": lambda n: (np.linspace(1, 0, n), 1.5),
}
SHAPES = [(12, 9), (50, 40), (320, 300), (130, 2500)]
TOLERANCE = {np.float64: 1e-10, np.float32: 1e-4}


def assert_near(answer, reference, x):
    assert answer.dtype == x.dtype
    scale = np.abs(x).max().astype(float)
    error = np.linalg.norm((answer - reference) / scale)
    assert error <= TOLERANCE[x.dtype.type] * np.linalg.norm(x / scale, 2)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("spectrum", SPECTRA)
def test_thresholding_matches_a_full_svd(rng, spectrum, shape, dtype):
    values, threshold = SPECTRA[spectrum](min(shape))
    x = with_spectrum(rng, shape, values).astype(dtype)
    value, answer = pk.NuclearNorm(threshold).value_and_prox(x)
    assert_near(answer, threshold_svd(x, threshold), x)
    expected = threshold * np.maximum(values - threshold, 0).sum()
    assert value == pytest.approx(expected, abs=100 * TOLERANCE[dtype] * threshold * values[0])


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("spectrum", "rank"),
    [
        ("gap", 4),
        ("gap", 2),
        ("gap", 7),
        ("exact rank", 6),
        ("slow decay", 5),
        ("16 decades, half kept", 8),
        ("huge offset", 3),
    ],
)
def test_rank_projection_matches_a_full_svd(rng, spectrum, rank, shape, dtype):
    x = with_spectrum(rng, shape, SPECTRA[spectrum](min(shape))[0]).astype(dtype)
    ball = pk.IndBallRank(rank)
    answer = ball.prox(x)
    assert_near(answer, truncate_svd(x, rank), x)
    assert ball(answer) == 0


@pytest.mark.parametrize("shape", SHAPES)
def test_rank_projection_of_tied_values_is_a_nearest_point(rng, shape):
    n = min(shape)
    x = with_spectrum(rng, shape, np.ones(n))
    answer = pk.IndBallRank(3).prox(x)
    assert np.linalg.matrix_rank(answer, tol=1e-9) == 3
    assert np.sum((x - answer) ** 2) == pytest.approx(n - 3, rel=1e-10)
    assert pk.IndBallRank(3)(x) == np.inf


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("dtype", "scale"),
    [(np.float64, s) for s in (1e150, 1e-150, 1e300, 1e-300, 1e45)]
    + [(np.float32, s) for s in (1e30, 1e-30, 1e6)],
)
def test_extreme_scales(rng, shape, dtype, scale):
    unit = with_spectrum(rng, shape, SPECTRA["gap"](min(shape))[0])
    x = (scale * unit).astype(dtype)
    assert_near(pk.NuclearNorm(scale).prox(x), scale * threshold_svd(unit, 1), x)
    assert_near(pk.IndBallRank(4).prox(x), scale * truncate_svd(unit, 4), x)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (1, 1), (1, 7), (7, 1), (400, 400)])
@pytest.mark.parametrize("fill", [0.0, 2.0])
def test_degenerate_matrices(shape, fill):
    x = np.full(shape, fill)
    shrunk = x * (1 - 1 / max(np.linalg.norm(x), 1))
    np.testing.assert_allclose(pk.NuclearNorm().prox(x), shrunk, atol=1e-11)
    np.testing.assert_allclose(pk.IndBallRank(2).prox(x), x, atol=1e-11)
    np.testing.assert_array_equal(pk.IndBallRank(0).prox(x), 0 * x)
    np.testing.assert_array_equal(pk.NuclearNorm(0).prox(x), x)


class Jumping(pk.Function):
    """½‖x − target‖², whose target gains an orthogonal part once the solver has a warm subspace."""

    lipschitz, convex = 1.0, True

    def __init__(self, before, after):
        self.targets = iter([before] * 2)
        self.after = self.target = after

    def __call__(self, x):
        return 0.5 * np.sum((x - self.target) ** 2)

    def gradient(self, x):
        self.target = next(self.targets, self.after)
        return x - self.target


def test_a_value_orthogonal_to_the_warm_subspace_is_found(rng):
    before = np.zeros((400, 400))
    before[:200, :200] = with_spectrum(rng, (200, 200), np.r_[9, 8, np.full(30, 0.9)])
    after = before.copy()
    after[200:, 200:] = with_spectrum(rng, (200, 200), [1.01])
    with pytest.warns(pk.ConvergenceWarning):
        result = pk.proximal_gradient(
            Jumping(before, after), pk.NuclearNorm(1), before, step=0.999, tol=0, max_iter=9
        )
    assert result.history.objective[-1] == pytest.approx(
        0.5 * (3 + 30 * 0.81) + 8 + 7 + 0.01, rel=1e-10
    )


FAILING_DRIVERS = """
import ctypes, numpy as np, scipy.linalg.cython_lapack as lapack

api, calls, alive = ctypes.pythonapi, [], []
api.PyCapsule_GetName.restype, api.PyCapsule_GetName.argtypes = ctypes.c_char_p, [ctypes.py_object]
api.PyCapsule_New.restype = ctypes.py_object
api.PyCapsule_New.argtypes = [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p]

def break_routine(routine):
    signature = api.PyCapsule_GetName(lapack.__pyx_capi__[routine])
    def fail(*arguments):
        calls.append(routine)
        arguments[-1][0] = 1
    kind = ctypes.CFUNCTYPE(None, *[ctypes.POINTER(ctypes.c_int)] * signature.count(b"*"))
    alive.append((signature, kind(fail)))
    pointer = ctypes.cast(alive[-1][1], ctypes.c_void_p)
    lapack.__pyx_capi__[routine] = api.PyCapsule_New(pointer, signature, None)

for routine in ("dgesdd", "dstemr", "dstedc"):
    break_routine(routine)
import proxkit as pk

for shape in [(50, 40), (40, 50)]:
    x = np.random.default_rng(0).standard_normal(shape)
    u, s, vt = np.linalg.svd(x, full_matrices=False)
    assert np.allclose(pk.NuclearNorm(s[2]).prox(x), (u * np.maximum(s - s[2], 0)) @ vt, atol=1e-12)
    assert np.isclose(pk.NuclearNorm()(x), s.sum())
print(*sorted(set(calls)))
"""


def test_the_last_driver_answers_when_the_others_fail():
    assert run_python(FAILING_DRIVERS).split() == ["dgesdd", "dstedc", "dstemr"]


@pytest.mark.parametrize("n", range(40, 130, 10))
def test_a_rank_that_cuts_through_equal_values(n):
    centring = np.eye(n) - 1 / n
    for rank in range(1, n // 10):
        z = pk.IndBallRank(rank).prox(centring)
        np.testing.assert_allclose([z @ z, centring @ z], [z, z], atol=1e-10)
        assert np.trace(z) == pytest.approx(rank)
