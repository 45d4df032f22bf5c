"""Agreement with pyproximal, and the evidence where the two differ."""

import numpy as np
import pylops
import pyproximal as pp
import pytest
from numpy.testing import assert_allclose

import proxkit as pk

RNG = np.random.default_rng(0)
X, C = 2 * RNG.standard_normal((2, 24))
A = RNG.standard_normal((8, 24))
Q, SHAPE, RISING = np.linalg.qr(A.T)[0].T, (6, 4), np.array([0.5, 1, 2, 3])
VECTOR_PAIRS = [
    (pk.NormL1(0.7), pp.L1(0.7)),
    (pk.NormL2(0.7), pp.Euclidean(0.7)),
    (pk.SqrNormL2(0.7), pp.L2(sigma=0.7)),
    (pk.TotalVariation1D(0.7), pp.TV((24,), 0.7, niter=3000, rtol=0)),
    (pk.LogPenalty(0.7 / np.log(3), 0.5), pp.Log(0.7, 2)),
    (pk.SCAD(0.7, 3.7), pp.SCAD(0.7, 3.7)),
    (pk.IndBox(-1, 0.5), pp.Box(-1, 0.5)),
    (pk.IndBallL0(5), pp.L0Ball(5)),
    (pk.IndBallL1(3), pp.L1Ball(24, 3, xtol=1e-12)),
    (pk.Translate(pk.IndBallL2(3), C), pp.EuclideanBall(C, 3)),
    (pk.IndSimplex(3), pp.Simplex(24, 3, xtol=1e-12)),
    (pk.IndHalfspace(X + C, 1), pp.HalfSpace(X + C, 1)),
    (pk.IndAffine(A, C[:8]), pp.AffineSet(pylops.MatrixMult(A), C[:8], 100)),
    (pk.SquaredError(C), pp.L2(b=C)),
    (pk.LeastSquares(A, C[:8]), pp.L2(pylops.MatrixMult(A), C[:8])),
    (pk.Quadratic(A.T @ A, C), pp.Quadratic(pylops.MatrixMult(A.T @ A), C)),
    (pk.Linear(C), pp.Quadratic(b=C)),
    (pk.MoreauEnvelope(pk.NormL2(), 20), pp.HuberCircular(20)),
    (pk.Tilt(pk.NormL1(), C), pp.L1().affine_addition(C)),
    (pk.Precompose(pk.NormL1(), Q), pp.Orthogonal(pp.L1(), pylops.MatrixMult(Q), partial=True)),
    (pk.Conjugate(pk.NormL2()), pp.Euclidean().H),
]
MATRIX_PAIRS = [
    (pk.NormL21(2), pp.L21(6, 2)),
    (pk.TotalVariation2D(0.5, tol=1e-13), pp.TV(SHAPE, 0.5, niter=1000, rtol=0)),
    (pk.AlongAxis(pk.IndSimplex(), 0), pp.Simplex(24, 1, SHAPE, 0, xtol=1e-12)),
    (pk.IndHankel(), pp.Hankel(SHAPE)),
    (pk.NuclearNorm(3), pp.Nuclear(SHAPE, 3)),
    (pk.WeightedNuclearNorm(RISING), pp.Nuclear(SHAPE, RISING)),
    (pk.IndBallNuclear(3), pp.NuclearBall(SHAPE, 3, xtol=1e-12)),
    (pk.SingularValues(pk.NormL1(3)), pp.SingularValuePenalty(SHAPE, pp.L1(3))),
]


@pytest.mark.parametrize(
    ("ours", "theirs", "shape"),
    [(*pair, (24,)) for pair in VECTOR_PAIRS] + [(*pair, SHAPE) for pair in MATRIX_PAIRS],
    ids=lambda argument: type(argument).__name__,
)
def test_the_same_operator_gives_the_same_prox(ours, theirs, shape):
    assert_allclose(ours.prox(X.reshape(shape), 0.8).ravel(), theirs.prox(X, 0.8), atol=1e-5)


def test_sparse_group_norm():
    x = X.reshape(SHAPE)
    ours = pk.SparseGroupNormL2(0.8, 0.2, np.indices(SHAPE)[1])
    assert_allclose(ours.prox(x, 0.8), pp.L21_plus_L1(1, 0.8).prox(x, 0.8), atol=1e-13)


@pytest.mark.parametrize(
    ("ours", "theirs", "x", "step"),
    [
        # It thresholds at λ·step, not at √(2λ·step).
        (pk.NormL0(), pp.L0(), [1.2], 1),
        # It leaves the quadratic part at δ, not at δ + step.
        (pk.HuberLoss(), pp.Huber(1), [1.2], 1),
        # It keeps the formula for short steps beyond a − 1.
        (pk.SCAD(1, 3.7), pp.SCAD(1, 3.7), [4.8], 4),
        # Weights that fall can put the thresholded values out of order.
        (
            pk.WeightedNuclearNorm([2, 0]),
            pp.Nuclear((2, 2), np.array([2.0, 0])),
            np.diag([3, 2]),
            1,
        ),
    ],
)
def test_where_they_differ_ours_costs_less_by_their_own_value(ours, theirs, x, step):
    x = np.array(x, float)

    def cost(z):
        return theirs(z.ravel()) + np.sum((z.ravel() - x.ravel()) ** 2) / (2 * step)

    assert ours(x) == pytest.approx(theirs(x.ravel()))
    assert cost(ours.prox(x, step)) < cost(theirs.prox(x.ravel(), step)) - 1e-3
