"""Calculus rules and linear maps: what they derive, what they take and what they refuse."""

import pickle

import numpy as np
import pylops
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator, spsolve
from subclasses import Absolute, Cube, Misfit

import proxkit as pk

EYE, ONES = np.eye(3), np.ones(3)
RULES = [
    lambda f: pk.AlongAxis(f, 0),
    lambda f: 2 * f,
    lambda f: np.float64(2) * f * 0.25,
    lambda f: pk.Translate(f, 0.5),
    lambda f: pk.Tilt(f, 0.5),
    lambda f: pk.Regularize(f, 0.5),
    lambda f: pk.Precompose(f, np.eye(16)[::2]),
    pk.Conjugate,
    pk.MoreauEnvelope,
    pk.SingularValues,
    pk.Eigenvalues,
]


@pytest.mark.parametrize(
    ("rule", "own", "builtin"),
    [(rule, Absolute(), pk.NormL1()) for rule in RULES]
    + [(rule, Cube(), pk.IndBallLinf()) for rule in (pk.DistL2, pk.SqrDistL2, pk.SingularValues)],
)
def test_a_subclass_works_in_every_rule(rng, rule, own, builtin):
    x = 2 * rng.standard_normal((4, 4))
    value, z = pickle.loads(pickle.dumps(rule(own))).value_and_prox(x, 0.7)
    assert_allclose(z, rule(builtin).prox(x, 0.7), atol=1e-12)
    assert value == pytest.approx(rule(builtin)(z), abs=1e-12)


def test_a_subclass_is_tried_for_what_a_rule_needs():
    lopsided = Misfit(EYE, np.arange(3.0))
    for rule in (pk.SingularValues, pk.Eigenvalues):
        with pytest.raises(ValueError, match=r"^f must be invariant"):
            rule(lopsided).prox(np.diag([1.0, 2, 4]))
    with pytest.raises(ValueError, match=r"^set must be the indicator"):
        pk.DistL2(lopsided)(ONES)


def test_rules_derive_their_constants(rng):
    a, huber = rng.standard_normal((8, 3)), pk.HuberLoss()
    top = np.linalg.norm(a, 2) ** 2
    assert (3 * huber + pk.Regularize(pk.LogisticLoss(1), 2)).lipschitz == 5.25
    assert pk.Precompose(2 * huber, a).lipschitz == pytest.approx(2 * top)
    assert pk.Conjugate(pk.Regularize(pk.NormL1(), 4)).lipschitz == 0.25
    assert pk.MoreauEnvelope(pk.NormL2(), 0.5).lipschitz == 2
    assert (huber + pk.NormL1()).lipschitz is None
    assert pk.SqrDistL2(pk.IndSphereL2()).lipschitz is None
    assert not pk.Tilt(pk.SeparableSum(huber, pk.NormL0()), 1).convex


def test_known_values():
    assert pk.Translate(pk.NormL1(), (1, 2))((1, 2)) == 0
    plane = pk.IndHyperplane((1, 1, 1), 1)
    assert plane(plane.prox((0.1, 0.2, 0.3))) == 0
    assert pk.Conjugate(pk.NegEntropy())(ONES) == pytest.approx(3)
    assert pk.Conjugate(pk.NegLog())(-ONES) == pytest.approx(-3)
    assert pk.Conjugate(pk.NegLog())(0 * ONES) == np.inf
    assert pk.Conjugate(pk.IndBallL2(1e30))([3, 4]) == pytest.approx(5e30)


def test_a_translated_set_forgives_the_rounding_of_its_centre(rng):
    f = pk.Translate(pk.IndSphereL2(1e-3), 1e6 * rng.standard_normal(50))
    assert f(f.prox(np.zeros(50))) == 0


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_any_axis_of_a_large_array(rng, axis):
    x = rng.standard_normal((70, 41, 53))
    norms = np.linalg.norm(x, axis=axis, keepdims=True)
    for f in (pk.NormL21(7, axis), pk.AlongAxis(pk.NormL2(7), axis)):
        value, z = f.value_and_prox(x)
        assert_allclose(z, x * np.maximum(1 - 7 / norms, 0), atol=1e-13)
        assert value == pytest.approx(7 * np.maximum(norms - 7, 0).sum())
        assert f(x) == pytest.approx(7 * norms.sum())


@pytest.mark.parametrize(
    "held", [np.asarray, np.asfortranarray, sparse.coo_matrix, aslinearoperator, pylops.MatrixMult]
)
@pytest.mark.parametrize("shape", [(703, 601), (5, 1), (0, 3)])
def test_every_kind_of_map_gives_the_same_least_squares(rng, held, shape):
    a = rng.standard_normal(shape) * (rng.random(shape) < 0.5)
    b, x = rng.standard_normal(shape[0]), rng.standard_normal(shape[1])
    if held is pylops.MatrixMult and not a.size:
        held = aslinearoperator
    f = pickle.loads(pickle.dumps(pk.LeastSquares(held(a), b)))
    assert_allclose(f.gradient(x), a.T @ (a @ x - b), atol=1e-10)
    assert_allclose(f.gradient(x.astype("f4")), a.T @ (a @ x - b), atol=1e-2)
    top = np.linalg.svd(a, compute_uv=False).max(initial=0) ** 2
    assert top * (1 - 1e-12) <= f.lipschitz <= 1.1 * top


def test_maps_too_large_to_factorise(rng):
    a = sparse.random(800, 2000, 0.005, "csr", random_state=0)
    x, b, eye = rng.standard_normal(2000), a @ rng.standard_normal(2000), sparse.identity(2000)
    expected = spsolve((eye + 3 * a.T @ a).tocsc(), x + 3 * a.T @ b)
    assert_allclose(pk.LeastSquares(a, b).prox(x, 3), expected, atol=1e-10)
    no_adjoint = LinearOperator((2000, 2000), lambda x: a.T @ (a @ x), dtype=float)
    assert_allclose(pk.Quadratic(no_adjoint, -a.T @ b).prox(x, 3), expected, atol=1e-10)
    dependent = pk.IndAffine(sparse.vstack([a, a[:9]]), np.r_[b, b[:9]])
    z = dependent.prox(x)
    assert_allclose(z, x - a.T @ spsolve((a @ a.T).tocsc(), a @ x - b), atol=1e-9)
    assert dependent(z) == 0
    with pytest.raises(ValueError, match=r"^b is not in the range"):
        pk.IndAffine(sparse.vstack([a, a[:9]]), np.r_[b, b[:9] + 1])


def test_a_constraint_in_small_units_still_holds():
    assert_allclose(pk.IndAffine([[1, 0, 0], [0, 1e-30, 0]], [1, 2e-30]).prox(0 * ONES), [1, 2, 0])


@pytest.mark.parametrize("shape", [(6,), (4, 5), (3, 1, 4)])
def test_finite_differences(rng, shape):
    x, b = rng.standard_normal(shape), rng.standard_normal((len(shape), *shape))
    theirs = pylops.VStack(
        [pylops.FirstDerivative(shape, axis, kind="forward") for axis in range(len(shape))]
    )
    value, gradient = pk.Precompose(
        pk.SquaredError(b), pk.FiniteDifferences(shape)
    ).value_and_gradient(x)
    residual = theirs @ x.ravel() - b.ravel()
    assert value == pytest.approx(residual @ residual / 2)
    assert_allclose(gradient.ravel(), np.ravel(theirs.H @ residual), atol=1e-13)


def test_a_pylops_operator_keeps_the_shape_of_its_output(rng):
    x = rng.standard_normal((5, 6))
    f = pk.Precompose(pk.NormL21(), pylops.Gradient(x.shape, kind="forward"))
    assert f(x) == pytest.approx(pk.TotalVariation2D()(x))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pk.ElasticNet(1, -1), "^l2"),
        (lambda: pk.FusedLasso(1, np.nan), "^tv"),
        (lambda: pk.SparseGroupNormL2(-1, 1, [0]), "^l1"),
        (lambda: pk.GroupNormL2(1, [0.5]), "^groups"),
        (lambda: pk.GroupNormL2(1, [0, 1], [1, 1, 1]), "^weights .*2 groups"),
        (lambda: pk.GroupNormL2(1, 0)(ONES), "^x .*groups"),
        (lambda: pk.NormL21(1, 1)(ONES), "no axis 1"),
        (lambda: pk.SLOPE([1, 2]), "^lams must never rise"),
        (lambda: pk.SLOPE([2, 1])(ONES), "^x .*lams"),
        (lambda: pk.SCAD(1, 1), "^a "),
        (lambda: pk.LogPenalty(1, 0), "^eps"),
        (lambda: pk.TotalVariation1D()(EYE), "^x must be a vector"),
        (lambda: pk.TotalVariation2D(1, "yes"), "^isotropic"),
        (lambda: pk.IndBox(ONES, 0), "^lower must not exceed"),
        (lambda: pk.IndBox(ONES, EYE), "^upper"),
        (lambda: pk.IndBox(np.nan, 0), "^lower"),
        (lambda: pk.IndPoint(ONES).prox(EYE), "^x .*but p has"),
        (lambda: pk.IndHyperplane(0 * ONES, 1), "^a must have a nonzero"),
        (lambda: pk.IndAffine([[1, 1], [2, 2]], [1, 1]), "^b is not in the range"),
        (lambda: pk.IndStiefel().prox(EYE[:2]), "^x .*no more columns"),
        (lambda: pk.IndPSD()(EYE[:2]), "^x must be a square"),
        (lambda: pk.LogDetLoss(ONES), "^S must be a matrix"),
        (lambda: pk.WeightedNuclearNorm([1, 1])(EYE), "^x .*weights"),
        (lambda: pk.SingularValues(pk.IndSimplex()), "^f must be invariant .*signs"),
        (lambda: pk.Eigenvalues(pk.NormL1(1, [1, 2])), "^f must be invariant"),
        (lambda: pk.LogisticLoss([0, 1]), r"^y .*\(0,\)"),
        (lambda: pk.QuantileLoss(2), "^tau"),
        (lambda: pk.LeastSquares(ONES, ONES), "^A must be a matrix"),
        (lambda: pk.LeastSquares(EYE * 1j, ONES), "^A .*complex"),
        (lambda: pk.LeastSquares([[1, np.nan]], 1), r"^A .*\(0, 1\)"),
        (lambda: pk.LeastSquares(sparse.csr_array([[0, np.inf]]), 1), r"^A .*\(0, 1\)"),
        (lambda: pk.LeastSquares(EYE, [1, 2]), "^b .*3 rows"),
        (lambda: pk.LeastSquares(EYE, ONES)(EYE), "^x .*3 columns"),
        (lambda: pk.Quadratic(np.triu(EYE + 1), 0), "^Q must be square and symmetric"),
        (lambda: pk.Quadratic(-EYE, 0).prox(ONES, 2), "^step must be below 1"),
        (lambda: pk.Precompose(pk.NormL1(), EYE + 1).prox(ONES), "multiple of I"),
        (lambda: pk.Precompose(pk.IndPSD(), EYE), "^A @ x"),
        (lambda: pk.AlongAxis(pk.SLOPE([1]), 0)(EYE), "^each slice of x"),
        (lambda: pk.Conjugate(pk.NormL0()), "^f must be convex"),
        (lambda: pk.DistL2(pk.NormL1()), "^set must be the indicator"),
        (lambda: pk.FiniteDifferences((2, -1)), "^shape"),
        (lambda: -1 * pk.NormL1(), "^a "),
        (lambda: pk.NormL1() + 1, "unsupported operand"),
    ],
)
def test_a_bad_call_names_its_argument(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_conjugate_is_infinite_along_a_flat_direction(dtype):
    conjugate = pk.Conjugate(pk.LeastSquares([[1.0, 2.0]], 0))
    assert conjugate(np.array([1, 0], dtype)) == np.inf
    assert conjugate(np.array([1, 2], dtype)) == pytest.approx(0.5)


def test_any_domain_forgives_the_rounding_of_a_rule(rng):
    ridge = pk.Regularize(pk.IndNonnegative(), 1)
    for f in (pk.Eigenvalues(ridge), pk.Translate(pk.Tilt(pk.IndBallLinf(0.1), 1), 0.3)):
        value, z = f.value_and_prox(rng.standard_normal((9, 9)))
        assert f(z) == pytest.approx(value)
        assert f(z - np.eye(9)) == np.inf


@pytest.mark.parametrize(
    ("f", "x", "step", "message"),
    [
        (pk.NormL1(), np.float32([0, 1]), 1e-50, "^step .*float32"),
        (pk.SquaredError(1e50), np.float32([0, 1]), 1, "^x is float32"),
        (pk.Conjugate(pk.NormL1()), np.float32([3e37]), 1e-9, "^x overflows float32"),
        (pk.IndHyperplane(np.ones(64), 0), np.full(64, 3e38, "f4"), 1, "^x overflows float32"),
        (pk.IndBallL2(), np.full(4, 1e308), 1, "^x overflows float64"),
        (pk.LogisticLoss(1e10), ONES, 1e300, "^step"),
    ],
)
def test_a_prox_out_of_range_is_refused(f, x, step, message):
    with pytest.raises(ValueError, match=message):
        f.prox(x, step)


def test_the_ends_of_the_range():
    x, pinned = np.float32([0, 1e10]), 1e-30 * pk.NormL1(1, [np.inf, 1])
    for f in (pinned, pk.IndBox(-1e300, 1e300), pk.MCP(1, 1e-50), pk.SCAD(1, 1 + 1e-9)):
        assert_allclose(f.prox(x, 1e-30), x)
        assert np.isfinite(f(x))
    value, z = pk.LogPenalty(1, 1e-30).value_and_prox(x, 1e-3)
    assert_allclose([value, *z], [np.log(1e40), *x], rtol=1e-6)
    assert pk.IndSphereL2()(pk.IndSphereL2().prox(np.full(7, 1e-315))) == 0


@pytest.mark.parametrize("index", [3, 10**9, 2**32 + 1])
@pytest.mark.parametrize("form", [sparse.csc_array, sparse.csr_array])
def test_a_sparse_map_with_an_index_out_of_range(form, index):
    a = form(([1.0, 1.0], [0, index], [0, 1, 2, 2]), shape=(3, 3))
    with pytest.raises(ValueError, match=r"^A is malformed"):
        pk.LeastSquares(a, np.ones(3))
