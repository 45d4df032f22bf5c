"""One row for each function, with a reference that shares no code with the package."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import cvxpy as cp
import numpy as np
from references import map_spectrum, soft, truncate_svd
from scipy import optimize, sparse
from scipy.sparse.linalg import aslinearoperator

import proxkit as pk

RNG = np.random.default_rng(5)
N, MATRIX, SQUARE = 7, (4, 3), (4, 4)
C, WEIGHTS = RNG.standard_normal(N), np.array([1, 0, 2, 0.5, 1, 3, 0.2])
LABELS, GROUPS = np.array([1, -1, -1, 2, 1, -0.5, 1]), np.array([4, -1, 4, 9, 9, 4, -1])
FALLING = np.array([2, 1.5, 1.5, 1, 0.5, 0.2, 0.1])
WIDE, TALL = RNG.standard_normal((3, N)), RNG.standard_normal((9, N))
DEPENDENT = np.vstack([WIDE, WIDE[0] - WIDE[1]])
FRAME = 1.5 * np.linalg.qr(WIDE.T)[0].T
COVARIANCE = np.cov(RNG.standard_normal((4, 9)))
INDEFINITE = WIDE.T @ WIDE - 0.05 * np.eye(N)


@dataclass
class Row:
    """A function, and what it should be.

    Attributes:
        make: Given s, builds s**degree * f(x / s). The degree is None if there is no such family.
        model: For a convex f: its cvxpy expression, a list of constraints, or a tuple of both.
        term: For a nonconvex sum over entries: the term, which is minimised on a grid.
        search: For any other f: its value and its prox by exhaustion or a closed form.
        blocks: The variable is a tuple of this many arrays, which the references see stacked.
    """

    make: Callable
    model: Callable | None = None
    term: Callable | None = None
    search: tuple[Callable, Callable] | None = None
    shape: tuple[int, ...] = (N,)
    degree: int | None = 1
    blocks: int = 0
    smooth: bool = False
    has_prox: bool = True
    entrywise: bool = False
    symmetric: bool = False

    def __post_init__(self):
        self.f = self.make(1.0)
        self.name = type(self.f).__name__

    def draw(self, rng):
        return 1.5 * rng.standard_normal((self.blocks, *self.shape) if self.blocks else self.shape)

    def held(self, x):
        return tuple(x) if self.blocks else x

    def prox(self, x, step, f=None):
        return np.asarray((f or self.f).prox(self.held(x), step))

    def _parts(self, z):
        model = self.model(z)
        if isinstance(model, list):
            model = (0, model)
        cost, constraints = model if isinstance(model, tuple) else (model, [])
        return cost, [*constraints, z == z.T] if self.symmetric else constraints

    def reference_prox(self, x, step):
        if self.search:
            return self.search[1](x, step)
        if self.term:
            return np.array([_on_a_grid(self.term, entry, step) for entry in x])
        z = cp.Variable(x.shape)
        cost, constraints = self._parts(z)
        minimum(cost + cp.sum_squares(z - x) / (2 * step), constraints)
        return z.value

    def reference_value(self, x):
        if not self.model:
            return self.search[0](x) if self.search else self.term(np.abs(x)).sum()
        z = cp.Variable(x.shape)
        z.value = x
        cost, constraints = self._parts(z)
        if len(cp.Problem(cp.Minimize(cost), constraints).variables()) > 1:
            return minimum(cost, [*constraints, z == x])
        if any(np.max(constraint.violation()) > 1e-9 for constraint in constraints):
            return np.inf
        with np.errstate(all="ignore"):
            value = float(cp.Minimize(cost).value)
        return np.inf if np.isnan(value) else value


def minimum(cost, constraints=()):
    problem = cp.Problem(cp.Minimize(cost), list(constraints))
    return problem.solve(cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)


def _on_a_grid(term, x, step):
    def cost(z):
        return term(np.abs(z)) + (z - x) ** 2 / (2 * step)

    grid = np.linspace(0, x, 4001)
    best = np.argmin(cost(grid))
    grid = np.linspace(grid[max(best - 1, 0)], grid[min(best + 1, 4000)], 4001)
    return grid[np.argmin(cost(grid))]


def _inside(holds):
    return 0.0 if holds else np.inf


def _sparsest(x, k):
    masks = (np.isin(np.arange(x.size), kept) for kept in combinations(range(x.size), k))
    return max((x * mask for mask in masks), key=np.linalg.norm)


def _sigma(x):
    values = np.linalg.svd(x, compute_uv=False)
    return values * (values > 1e-12)


def _any_weights(x, step, weights):
    """The sorted, nonnegative values nearest to σ − step·w, from their nonnegative increments."""
    ones = np.triu(np.ones((3, 3)))
    return map_spectrum(x, lambda s: ones @ optimize.nnls(ones, s - step * weights)[0])


def _groups(z, weights=(1, 1, 1)):
    return sum(
        w * cp.norm(z[np.flatnonzero(g == GROUPS)])
        for g, w in zip((-1, 4, 9), weights, strict=True)
    )


def variation(z, order):
    rows, cols = z.shape
    down = cp.vstack([z[1:] - z[:-1], np.zeros((1, cols))])
    right = cp.hstack([z[:, 1:] - z[:, :-1], np.zeros((rows, 1))])
    return cp.sum(cp.norm(cp.vstack([cp.vec(down, "C"), cp.vec(right, "C")]), order, axis=0))


def _distance(z, penalty):
    nearest = cp.Variable(z.shape)
    return penalty(z - nearest), [cp.norm1(nearest) <= 2]


def _scad(t, lam=0.7, a=3.7):
    middle = (2 * a * lam * t - t * t - lam * lam) / (2 * (a - 1))
    return np.select([t <= lam, t <= a * lam], [lam * t, middle], (a + 1) * lam * lam / 2)


def _half_square(z):
    return cp.sum_squares(z) / 2


def _logistic(z):
    return cp.sum(cp.logistic(-cp.multiply(LABELS, z)))


RISING, ANY = np.array([0.2, 0.5, 1.5]), np.array([1.0, 0.1, 0.6])
# fmt: off
ROWS = [
    # Penalties
    Row(lambda s: pk.NormL1(0.7, WEIGHTS), lambda z: 0.7 * WEIGHTS @ cp.abs(z), entrywise=True),
    Row(lambda s: pk.NormL2(0.7), lambda z: 0.7 * cp.norm(z)),
    Row(lambda s: pk.NormLinf(1.7), lambda z: 1.7 * cp.norm_inf(z)),
    Row(lambda s: pk.SqrNormL2(0.7), lambda z: 0.7 * _half_square(z),
        degree=2, smooth=True, entrywise=True),
    Row(lambda s: pk.ElasticNet(0.7 * s, 0.4), lambda z: 0.7 * cp.norm1(z) + 0.4 * _half_square(z),
        degree=2, entrywise=True),
    Row(lambda s: pk.NormL21(1.2), lambda z: 1.2 * cp.sum(cp.norm(z, axis=0)), shape=MATRIX),
    Row(lambda s: pk.NormL21(1.2, -1), lambda z: 1.2 * cp.sum(cp.norm(z, axis=1)), shape=MATRIX),
    Row(lambda s: pk.GroupNormL2(0.9, GROUPS, [2, 0, 1]), lambda z: 0.9 * _groups(z, (2, 0, 1))),
    Row(lambda s: pk.SparseGroupNormL2(0.3, 0.6, GROUPS),
        lambda z: 0.3 * cp.norm1(z) + 0.6 * _groups(z)),
    Row(lambda s: pk.SLOPE(FALLING), lambda z: cp.dotsort(cp.abs(z), FALLING)),
    Row(lambda s: pk.SumLargest(3, 0.7), lambda z: 0.7 * cp.sum_largest(z, 3)),
    Row(lambda s: pk.TotalVariation1D(0.7), lambda z: 0.7 * cp.tv(z)),
    Row(lambda s: pk.FusedLasso(0.2, 0.5), lambda z: 0.2 * cp.norm1(z) + 0.5 * cp.tv(z)),
    Row(lambda s: pk.TotalVariation2D(0.4, tol=1e-15), lambda z: 0.4 * variation(z, 2),
        shape=MATRIX),
    Row(lambda s: pk.TotalVariation2D(0.4, False, 1e-15), lambda z: 0.4 * variation(z, 1),
        shape=MATRIX),
    Row(lambda s: pk.NormL0(0.7 * s), term=lambda t: 0.7 * (t > 0), entrywise=True),
    Row(lambda s: pk.MCP(0.7, 2 * s), term=lambda t: np.where(t < 1.4, 0.7 * t - t * t / 4, 0.49),
        entrywise=True),
    Row(lambda s: pk.SCAD(0.7 * s, 3.7), term=_scad, degree=2, entrywise=True),
    Row(lambda s: pk.CappedL1(0.7, 0.9 * s), term=lambda t: 0.7 * np.minimum(t, 0.9),
        entrywise=True),
    Row(lambda s: pk.LogPenalty(0.4 * s, 0.5 * s), term=lambda t: 0.4 * np.log1p(2 * t),
        entrywise=True),
    Row(lambda s: pk.NegLog(0.7 * s), lambda z: -0.7 * cp.sum(cp.log(z)),
        smooth=True, entrywise=True),
    Row(lambda s: pk.NegEntropy(0.7), lambda z: (-0.7 * cp.sum(cp.entr(z)), [z >= 0]),
        degree=None, smooth=True, entrywise=True),
    # Sets
    Row(lambda s: pk.IndBox(-s * WEIGHTS, 0.5 * s), lambda z: [z >= -WEIGHTS, z <= 0.5],
        entrywise=True),
    Row(lambda s: pk.IndNonnegative(), lambda z: [z >= 0], entrywise=True),
    Row(lambda s: pk.IndPoint(s * C), lambda z: [z == C], entrywise=True),
    Row(lambda s: pk.IndBallL0(3),
        search=(lambda x: _inside(np.count_nonzero(x) <= 3), lambda x, _: _sparsest(x, 3))),
    Row(lambda s: pk.IndBallL1(2 * s), lambda z: [cp.norm1(z) <= 2]),
    Row(lambda s: pk.IndBallL2(2 * s), lambda z: [cp.norm(z) <= 2]),
    Row(lambda s: pk.IndBallLinf(s), lambda z: [cp.abs(z) <= 1], entrywise=True),
    Row(lambda s: pk.IndSphereL2(2 * s),
        search=(lambda x: _inside(np.isclose(x @ x, 4)), lambda x, _: 2 * x / np.sqrt(x @ x))),
    Row(lambda s: pk.IndSimplex(2 * s), lambda z: [z >= 0, cp.sum(z) == 2]),
    Row(lambda s: pk.IndHalfspace(C, -0.5 * s), lambda z: [C @ z <= -0.5]),
    Row(lambda s: pk.IndHyperplane(C, 0.5 * s), lambda z: [C @ z == 0.5]),
    Row(lambda s: pk.IndHyperplane(-2, s), lambda z: [-2 * cp.sum(z) == 1]),
    Row(lambda s: pk.IndAffine(DEPENDENT, s * DEPENDENT @ C), lambda z: [WIDE @ z == WIDE @ C]),
    Row(lambda s: pk.IndSOC(), lambda z: [cp.norm(z[1:]) <= z[0]]),
    Row(lambda s: pk.IndIsotonic(), lambda z: [cp.diff(z) >= 0]),
    Row(lambda s: pk.IndToeplitz(), lambda z: [z[1:, 1:] == z[:-1, :-1]], shape=MATRIX),
    Row(lambda s: pk.IndHankel(), lambda z: [z[1:, :-1] == z[:-1, 1:]], shape=(3, 5)),
    # Spectral functions
    Row(lambda s: pk.NuclearNorm(0.7), lambda z: 0.7 * cp.normNuc(z), shape=MATRIX),
    Row(lambda s: pk.WeightedNuclearNorm([1.5, 0.5, 0.5]),
        lambda z: cp.sigma_max(z) + 0.5 * cp.normNuc(z), shape=MATRIX),
    Row(lambda s: pk.WeightedNuclearNorm(RISING), shape=(3, 4), search=(
        lambda x: _sigma(x) @ RISING, lambda x, t: map_spectrum(x, lambda s: soft(s, t * RISING)))),
    Row(lambda s: pk.WeightedNuclearNorm(ANY), shape=MATRIX,
        search=(lambda x: _sigma(x) @ ANY, lambda x, t: _any_weights(x, t, ANY))),
    Row(lambda s: pk.IndBallRank(2), shape=MATRIX,
        search=(lambda x: _inside(_sigma(x)[2] == 0), lambda x, _: truncate_svd(x, 2))),
    Row(lambda s: pk.IndBallNuclear(3 * s), lambda z: [cp.normNuc(z) <= 3], shape=MATRIX),
    Row(lambda s: pk.SpectralNorm(1.3), lambda z: 1.3 * cp.sigma_max(z), shape=(3, 4)),
    Row(lambda s: pk.SingularValues(pk.SqrNormL2(0.7)), lambda z: 0.7 * _half_square(z),
        shape=MATRIX, degree=2, smooth=True),
    Row(lambda s: pk.SingularValues(pk.NormL0(2 * s)), shape=MATRIX, search=(
        lambda x: 2 * np.count_nonzero(_sigma(x)),
        lambda x, t: map_spectrum(x, lambda s: s * (s * s > 4 * t)))),
    Row(lambda s: pk.Eigenvalues(pk.IndSimplex(2 * s)), lambda z: [z >> 0, cp.trace(z) == 2],
        shape=SQUARE, symmetric=True),
    Row(lambda s: pk.Eigenvalues(pk.SumLargest(1)), lambda z: cp.lambda_max((z + z.T) / 2),
        shape=SQUARE, symmetric=True),
    Row(lambda s: pk.IndPSD(), lambda z: [z >> 0], shape=SQUARE, symmetric=True),
    Row(lambda s: pk.IndStiefel(), shape=MATRIX, degree=None, search=(
        lambda x: _inside(np.allclose(x.T @ x, np.eye(3))),
        lambda x, _: map_spectrum(x, np.ones_like))),
    Row(lambda s: pk.LogDetLoss(COVARIANCE / s),
        lambda z: (cp.trace(COVARIANCE @ z) - cp.log_det(z), [z >> 0]),
        shape=SQUARE, degree=0, smooth=True, symmetric=True),
    # Losses
    Row(lambda s: pk.SquaredError(s * C, WEIGHTS > 0.4),
        lambda z: _half_square(cp.multiply(WEIGHTS > 0.4, z - C)),
        degree=2, smooth=True, entrywise=True),
    Row(lambda s: pk.LeastSquares(WIDE, s * C[:3]), lambda z: _half_square(WIDE @ z - C[:3]),
        degree=2, smooth=True),
    Row(lambda s: pk.LeastSquares(sparse.coo_array(TALL), s), lambda z: _half_square(TALL @ z - 1),
        degree=2, smooth=True),
    Row(lambda s: pk.LeastSquares(aslinearoperator(DEPENDENT), s * C[:4]),
        lambda z: _half_square(DEPENDENT @ z - C[:4]), degree=2, smooth=True),
    Row(lambda s: pk.Quadratic(WIDE.T @ WIDE, s * C), lambda z: _half_square(WIDE @ z) + C @ z,
        degree=2, smooth=True),
    Row(lambda s: pk.Quadratic(INDEFINITE, s * C), degree=2, smooth=True, search=(
        lambda x: x @ INDEFINITE @ x / 2 + C @ x,
        lambda x, t: np.linalg.solve(np.eye(N) + t * INDEFINITE, x - t * C))),
    Row(lambda s: pk.Linear(C), lambda z: C @ z, smooth=True, entrywise=True),
    Row(lambda s: pk.HuberLoss(0.7 * s), lambda z: cp.sum(cp.huber(z, 0.7)) / 2,
        degree=2, smooth=True, entrywise=True),
    Row(lambda s: pk.LogisticLoss(LABELS / s), _logistic, degree=0, smooth=True, entrywise=True),
    Row(lambda s: pk.HingeLoss(LABELS / s), lambda z: cp.sum(cp.pos(1 - cp.multiply(LABELS, z))),
        degree=0, entrywise=True),
    Row(lambda s: pk.QuantileLoss(0.8), lambda z: cp.sum(cp.maximum(0.8 * z, -0.2 * z)),
        entrywise=True),
    Row(lambda s: pk.Zero(), lambda z: 0 * cp.sum(z), smooth=True, entrywise=True),
    # Calculus
    Row(lambda s: pk.SeparableSum(pk.NormL2(), pk.IndSimplex(s)),
        lambda z: (cp.norm(z[0]), [z[1] >= 0, cp.sum(z[1]) == 1]), blocks=2),
    Row(lambda s: pk.OfSum(pk.IndPoint(s * C)), lambda z: [z[0] + z[1] == C], blocks=2),
    Row(lambda s: pk.OfSum(pk.SquaredError(s * C), 3), lambda z: _half_square(cp.sum(z, 0) - C),
        degree=2, blocks=3, smooth=True),
    Row(lambda s: pk.AlongAxis(pk.IndSimplex(s), 0), lambda z: [z >= 0, cp.sum(z, 0) == 1],
        shape=MATRIX),
    Row(lambda s: pk.AlongAxis(pk.SquaredError(s * C[:3]), 1),
        lambda z: _half_square(z - np.tile(C[:3], (4, 1))), shape=MATRIX, degree=2, smooth=True),
    Row(lambda s: 2.5 * pk.HuberLoss(s), lambda z: 1.25 * cp.sum(cp.huber(z)),
        degree=2, smooth=True, entrywise=True),
    Row(lambda s: pk.LogisticLoss(LABELS) + pk.SqrNormL2(),
        lambda z: _logistic(z) + _half_square(z),
        degree=None, smooth=True, has_prox=False),
    Row(lambda s: pk.Translate(pk.IndBallL2(s), s * C), lambda z: [cp.norm(z - C) <= 1]),
    Row(lambda s: pk.Translate(pk.HuberLoss(s), s * C), lambda z: cp.sum(cp.huber(z - C)) / 2,
        degree=2, smooth=True, entrywise=True),
    Row(lambda s: pk.Tilt(pk.HuberLoss(s), s * C), lambda z: cp.sum(cp.huber(z)) / 2 + C @ z,
        degree=2, smooth=True, entrywise=True),
    Row(lambda s: pk.Regularize(pk.NormL2(s), 0.6), lambda z: cp.norm(z) + 0.6 * _half_square(z),
        degree=2),
    Row(lambda s: pk.Regularize(pk.Linear(s * C), 0.6), lambda z: C @ z + 0.6 * _half_square(z),
        degree=2, smooth=True, entrywise=True),
    Row(lambda s: pk.Precompose(pk.IndBallL1(s), FRAME), lambda z: [cp.norm1(FRAME @ z) <= 1]),
    Row(lambda s: pk.Precompose(pk.HuberLoss(s), TALL), lambda z: cp.sum(cp.huber(TALL @ z)) / 2,
        degree=2, smooth=True, has_prox=False),
    Row(lambda s: pk.Conjugate(pk.IndSimplex()), cp.max),
    Row(lambda s: pk.Conjugate(pk.NormL2(2 * s)), lambda z: [cp.norm(z) <= 2]),
    Row(lambda s: pk.Conjugate(pk.ElasticNet(0.5 * s, 2)),
        lambda z: cp.sum_squares(cp.pos(cp.abs(z) - 0.5)) / 4,
        degree=2, smooth=True, entrywise=True),
    Row(lambda s: pk.MoreauEnvelope(pk.NormL1(), 0.7 * s), lambda z: cp.sum(cp.huber(z, 0.7)) / 1.4,
        smooth=True, entrywise=True),
    Row(lambda s: pk.DistL2(pk.IndBallL1(2 * s)), lambda z: _distance(z, cp.norm)),
    Row(lambda s: pk.SqrDistL2(pk.IndBallL1(2 * s)), lambda z: _distance(z, _half_square),
        degree=2, smooth=True),
]
# fmt: on
