"""Every generic solver, on the same problems."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from catalogue import minimum, variation
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from scipy.sparse.linalg import aslinearoperator
from sklearn.linear_model import Lasso
from subclasses import Absolute, Misfit

import proxkit as pk

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
ZERO = pk.Zero()
RNG = np.random.default_rng(0)
A, B, X0 = RNG.standard_normal((30, 40)), 3 * RNG.standard_normal(30), np.zeros(40)
LASSO = Lasso(4 / 30, fit_intercept=False, tol=1e-14, max_iter=10**5).fit(A, B).coef_

SOLVERS = {
    "proximal_gradient": pk.proximal_gradient,
    "fista": pk.fista,
    "panoc": pk.panoc,
    "admm": pk.admm,
    "davis_yin g": lambda f, g, x0, **options: pk.davis_yin(f, g, ZERO, x0, **options),
    "davis_yin h": lambda f, g, x0, **options: pk.davis_yin(f, ZERO, g, x0, **options),
    "primal_dual": lambda f, g, x0, **options: pk.primal_dual(
        f, ZERO, g, sparse.eye_array(np.size(x0)), x0, **options
    ),
}
each_solver = pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)


@each_solver
@pytest.mark.parametrize(("size", "weight"), [(1, 1), (1e40, 1), (1e-40, 1), (1, 1e12), (1, 1e-12)])
def test_lasso_in_any_units(solver, size, weight):
    f, g = pk.LeastSquares(weight * A, weight * size * B), pk.NormL1(4 * size * weight**2)
    result = solver(f, g, X0)
    assert result.converged
    assert_allclose(result.x / size, LASSO, atol=2e-4)
    assert result.objective == pytest.approx(f(result.x) + g(result.x), rel=1e-12)


@each_solver
def test_a_tight_tol_gives_every_digit(solver):
    assert_allclose(solver(pk.LeastSquares(A, B), pk.NormL1(4), X0, tol=1e-12).x, LASSO, atol=1e-9)


@each_solver
def test_float32_stays_float32(solver):
    x = solver(pk.LeastSquares(A, B), pk.NormL1(4), X0.astype("f4")).x
    assert x.dtype == "f4"
    assert_allclose(x, LASSO, atol=3e-3)


@each_solver
def test_subclasses_need_no_lipschitz_constant(solver):
    assert_allclose(solver(Misfit(A, B), 4 * Absolute(), X0).x, LASSO, atol=2e-4)


@each_solver
def test_a_solution_at_zero_or_with_no_entries(solver):
    assert_allclose(solver(pk.LeastSquares(A, B), pk.NormL1(1e4), X0 + 1).x, 0, atol=1e-7)
    assert solver(pk.SqrNormL2(), pk.NormL1(), np.zeros(0)).converged


@each_solver
def test_a_function_too_faint_to_move_x_is_not_ignored(solver):
    result = solver(1e-25 * pk.HuberLoss(), pk.IndBox(1, 5), np.full(3, 4.0))
    assert_allclose(result.x, 1, atol=1e-4)


@each_solver
def test_a_warm_start_resumes(solver):
    f, g = pk.LeastSquares(A, B), pk.NormL1(4)
    with pytest.warns(pk.ConvergenceWarning):
        short = solver(f, g, X0, max_iter=5)
    done = solver(f, g, X0, tol=1e-10, warm_start=pickle.loads(pickle.dumps(short)))
    assert_allclose(done.x, LASSO, atol=1e-7)
    assert solver(f, g, X0, tol=1e-7, warm_start=done).n_iter <= 2


@each_solver
def test_an_unbounded_problem_ends_with_a_status(solver):
    with pytest.warns(pk.ConvergenceWarning):
        result = solver(pk.Linear(-1), pk.IndNonnegative(), np.ones(3), max_iter=3000)
    assert np.isfinite(result.x).all()


@pytest.mark.parametrize("name", ["panoc", "davis_yin g", "primal_dual"])
def test_too_long_a_step_diverges_with_a_status(name):
    with pytest.warns(pk.ConvergenceWarning):
        result = SOLVERS[name](pk.LeastSquares(A, B), pk.NormL2(), X0, step=10.0)
    assert result.status == "diverged"
    assert np.isfinite(result.x).all()


@each_solver
def test_an_exception_arrives_whole(solver):
    mine = KeyError("mine")

    class Broken(Absolute):
        def prox(self, x, step):
            raise mine

    with pytest.raises(KeyError) as caught:
        solver(pk.LeastSquares(A, B), pk.Translate(Broken(), 1), X0)
    assert caught.value is mine


@pytest.mark.parametrize("solver", [pk.fista, pk.panoc, pk.admm])
def test_a_nonconvex_penalty_recovers_a_sparse_signal(solver):
    truth = np.where(np.arange(40) % 10 == 0, 3.0, 0)
    assert_allclose(
        solver(pk.LeastSquares(A / 6, A @ truth / 6), pk.MCP(0.3, 4), X0).x, truth, atol=1e-6
    )


def test_panoc_beats_fista_on_an_ill_conditioned_problem():
    f, g = pk.LeastSquares(A.T * np.logspace(0, -2, 30), X0 + 1), pk.NormL1(1e-4)
    slow, quick = (solver(f, g, np.zeros(30), tol=1e-10) for solver in (pk.fista, pk.panoc))
    assert quick.objective == pytest.approx(slow.objective, rel=1e-10)
    assert quick.n_iter < slow.n_iter


@pytest.mark.parametrize("size", [1e-12, 1, 1e12])
def test_basis_pursuit(size):
    truth = size * (np.arange(40) % 10 == 0)
    by_admm = pk.admm(pk.IndAffine(A, A @ truth), pk.NormL1(), X0)
    by_primal_dual = pk.primal_dual(ZERO, pk.NormL1(), pk.IndPoint(A @ truth), A, X0)
    for result in (by_admm, by_primal_dual):
        assert_allclose(result.x, truth, atol=1e-6 * size)
        assert result.objective == pytest.approx(4 * size, rel=1e-6)


@pytest.mark.parametrize("held", [np.asarray, sparse.csc_array, aslinearoperator])
def test_least_absolute_deviations(rng, held):
    a, b = rng.standard_normal((60, 5)), rng.standard_normal(60)
    result = pk.primal_dual(ZERO, ZERO, pk.Translate(pk.NormL1(), b), held(a), np.zeros(5))
    dual = optimize.linprog(b, A_eq=a.T, b_eq=np.zeros(5), bounds=(-1, 1))
    assert result.objective == pytest.approx(-dual.fun, rel=1e-5)
    assert_allclose(result.dual, dual.x, atol=1e-3)


def test_sets_that_do_not_meet_never_converge():
    with pytest.warns(pk.ConvergenceWarning):
        assert pk.admm(pk.IndBallL2(), pk.IndBox(2, 3), X0).objective == np.inf


@pytest.mark.parametrize("solver", [pk.fista, pk.panoc, pk.admm])
def test_inpainting_with_an_iterative_prox(rng, solver):
    image, seen = rng.standard_normal((12, 10)), rng.random((12, 10)) < 0.7
    result = solver(pk.SquaredError(image, seen), pk.TotalVariation2D(0.3), 0 * image)
    x = cp.Variable(image.shape)
    optimum = minimum(cp.sum_squares(cp.multiply(seen, x - image)) / 2 + 0.3 * variation(x, 2))
    assert result.objective == pytest.approx(optimum, rel=1e-5)


SMOOTH = pk.SqrNormL2() + pk.HuberLoss()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pk.panoc(pk.NormL2(), ZERO, X0), "^f needs a gradient, and NormL2"),
        (lambda: pk.admm(SMOOTH, ZERO, X0), "^f needs a prox, and Sum"),
        (lambda: pk.davis_yin(ZERO, ZERO, SMOOTH, X0), "^h needs a prox, and Sum"),
        (lambda: pk.primal_dual(ZERO, ZERO, SMOOTH, A, X0), "^h needs a prox, and Sum"),
        (lambda: pk.primal_dual(ZERO, ZERO, ZERO, A.T, X0), "^x0 .*A has 30 columns"),
        (lambda: pk.primal_dual(ZERO, ZERO, pk.IndPoint(X0), A, X0), "^A @ x has shape"),
        (lambda: pk.primal_dual(ZERO, ZERO, ZERO, None, X0), "^A must"),
        (lambda: pk.fista(pk.NegLog(), ZERO, X0), "^x0 must be a point where"),
        (
            lambda: pk.primal_dual(ZERO, ZERO, ZERO, A, X0, warm_start=pk.admm(ZERO, ZERO, X0)),
            "^warm_start",
        ),
    ],
)
def test_a_bad_call_says_which_argument_lacks_what(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@each_solver
@pytest.mark.parametrize("step", [1e-13, 1e-20])
def test_too_short_a_step_is_not_convergence(solver, step):
    with pytest.warns(pk.ConvergenceWarning):
        solver(pk.SquaredError(5), pk.NormL1(0.1), np.ones(3), step=step, max_iter=200)


def test_a_start_that_shows_no_step_takes_it_from_the_curvature():
    f = pk.LeastSquares(1e30 * np.linalg.qr(A[:4, :4])[0], 0)
    result = pk.admm(f, pk.SumLargest(1, 1e60), np.zeros(4))
    assert_allclose(result.x, -0.25, atol=1e-6)


def holed_disc(size, share):
    rng, (i, j) = np.random.default_rng(0), np.mgrid[:size, :size] / size
    image = 0.6 * (np.hypot(i - 0.4, j - 0.5) < 0.26) + 0.3 * j + 0.02 * rng.normal(size=i.shape)
    return image, rng.random(image.shape) < share, pk.FiniteDifferences(image.shape)


def test_inpainting_with_a_faint_penalty():
    image, seen, d = holed_disc(48, 0.3)
    f, h = pk.SquaredError(image, seen), pk.NormL21(1e-4)
    assert pk.primal_dual(f, ZERO, h, d, image * seen, max_iter=3000).converged


def test_inpainting_from_few_pixels():
    image, seen, d = holed_disc(64, 0.05)
    g = pk.IndBox(np.where(seen, image, -np.inf), np.where(seen, image, np.inf))
    assert pk.primal_dual(ZERO, g, pk.NormL21(), d, image * seen, max_iter=4000).converged


@pytest.mark.parametrize("solver", [pk.proximal_gradient, pk.fista, pk.panoc])
@pytest.mark.parametrize("start", [np.float32([1e6]), np.float64([1e13])])
@pytest.mark.filterwarnings("ignore::proxkit.ConvergenceWarning")
def test_a_far_start_on_a_faint_slope_is_not_convergence(solver, start):
    result = solver(pk.HuberLoss(), ZERO, start, max_iter=200)
    assert not result.converged or abs(result.x[0]) < 1e-3
