"""The solver driver, through `fista` and `proximal_gradient`."""

import pickle

import numpy as np
import pytest
from references import run_python, soft
from sklearn.linear_model import Lasso

import proxkit as pk


class Misfit(pk.Function):
    convex = True

    def __init__(self, a, b):
        self.a, self.b = a, b

    def __call__(self, x):
        return 0.5 * np.sum((self.a @ x - self.b) ** 2)

    def gradient(self, x):
        return self.a.T @ (self.a @ x - self.b)


class Absolute(pk.Function):
    def __call__(self, x):
        return np.abs(x).sum()

    def prox(self, x, step):
        return soft(x, step)


@pytest.fixture
def misfit(rng):
    return Misfit(rng.standard_normal((40, 25)), 3 * rng.standard_normal(40))


def lasso(misfit):
    model = Lasso(1 / len(misfit.b), fit_intercept=False, tol=1e-14, max_iter=100_000)
    return model.fit(misfit.a, misfit.b).coef_


@pytest.mark.parametrize("solver", [pk.fista, pk.proximal_gradient])
@pytest.mark.parametrize("g", [pk.NormL1(), Absolute()], ids=["built-in", "subclass"])
@pytest.mark.parametrize("constant_known", [False, True])
def test_lasso_matches_scikit_learn(misfit, solver, g, constant_known):
    if constant_known:
        misfit.lipschitz = np.linalg.norm(misfit.a, 2) ** 2
    result = solver(misfit, g, np.zeros(25))
    assert (result.converged, result.gap, len(result.history)) == (True, None, result.n_iter)
    np.testing.assert_allclose(result.x, lasso(misfit), atol=1e-5)
    assert result.objective == pytest.approx(misfit(result.x) + g(result.x), rel=1e-12)


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_stopping_is_scale_free(misfit, scale):
    scaled = Misfit(misfit.a, scale * misfit.b)
    result = pk.fista(scaled, pk.NormL1(scale), np.zeros(25))
    np.testing.assert_allclose(result.x / scale, lasso(misfit), atol=1e-5)


def test_float32_stays_float32(rng):
    target = rng.standard_normal((8, 6)).astype("f4")
    result = pk.fista(pk.SquaredError(target), pk.NormL1(0.3), np.zeros_like(target))
    assert result.x.dtype == "f4"
    np.testing.assert_allclose(result.x, soft(target, 0.3), atol=1e-6)


def test_a_nonconvex_objective_never_rises(worked):
    f = pk.SquaredError(worked["completion_M"], observed=worked["completion_observed"])
    objective = pk.fista(f, pk.IndBallRank(3), np.zeros((60, 40))).history.objective
    assert (np.diff(objective) <= 1e-20).all()


@pytest.mark.parametrize(
    ("options", "status", "n_iter"),
    [
        ({"max_iter": 3}, "max_iter", 3),
        ({"time_limit": 0}, "time_limit", 1),
        ({"callback": lambda state: state.iteration == 4}, "stopped", 4),
    ],
)
def test_stopping_short_warns_and_resumes(misfit, options, status, n_iter):
    with pytest.warns(pk.ConvergenceWarning, match="stationarity") as caught:
        short = pk.fista(misfit, pk.NormL1(), np.zeros(25), **options)
    assert caught[0].filename == __file__
    assert (short.status, short.converged, short.n_iter) == (status, False, n_iter)
    assert short.objective == short.history.objective.min()
    resumed = pk.fista(misfit, pk.NormL1(), np.zeros(25), warm_start=short)
    assert resumed.history.objective[0] < short.objective
    np.testing.assert_allclose(resumed.x, lasso(misfit), atol=1e-5)


def test_tol_is_obeyed(misfit):
    stationarity = pk.fista(misfit, pk.NormL1(), np.zeros(25), tol=1e-3).history.stationarity
    assert stationarity[-1] <= 1e-3 < stationarity[:-1].min()


@pytest.mark.filterwarnings("ignore:overflow", "ignore:invalid value")
def test_divergence_ends_with_a_status(misfit):
    with pytest.warns(pk.ConvergenceWarning, match="without bound"):
        result = pk.fista(misfit, pk.NormL1(), np.zeros(25), step=1.0)
    assert result.status == "diverged"
    assert np.isfinite(result.x).all()


def test_a_tiny_step_is_not_mistaken_for_convergence():
    with pytest.warns(pk.ConvergenceWarning):
        pk.fista(pk.SquaredError([5.0]), pk.NormL1(), [1.0], step=1e-12, max_iter=50)


def test_an_exception_from_user_code_arrives_whole(misfit):
    mine = KeyError("mine")

    def fail(*_):
        raise mine

    class Broken(Absolute):
        prox = fail

    for g, options in [(Broken(), {}), (pk.NormL1(), {"callback": fail})]:
        with pytest.raises(KeyError) as caught:
            pk.fista(misfit, g, np.zeros(25), **options)
        assert caught.value is mine


def test_a_subclass_pickles_and_gains_the_other_calls(misfit):
    twin, x = pickle.loads(pickle.dumps(misfit)), np.ones(25)
    assert twin.value_and_gradient(x)[0] == misfit(x)
    assert Absolute().value_and_prox(x, 0.25, out=x)[0] == x.sum() == 18.75


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"f": pk.NormL1()}, "^f needs a gradient, and NormL1"),
        ({"g": Misfit(1, 1)}, "^g needs a prox, and Misfit"),
        ({"g": abs}, "^g must be"),
        ({"x0": np.zeros(4)}, "^x0 "),
        ({"x0": [0, np.nan, 0]}, r"^x0 .*\(1,\)"),
        ({"tol": -1}, "^tol"),
        ({"max_iter": 0}, "^max_iter"),
        ({"max_iter": 1.5}, "^max_iter"),
        ({"time_limit": np.nan}, "^time_limit"),
        ({"threads": 0}, "^threads"),
        ({"step": -1}, "^step"),
        ({"callback": 3}, "^callback"),
        ({"warm_start": np.zeros(3)}, "^warm_start"),
        ({"tolerance": 1}, "tolerance"),
    ],
)
def test_a_bad_call_names_its_argument(change, message):
    arguments = {"f": pk.SquaredError(np.ones(3)), "g": pk.NormL1(), "x0": np.zeros(3)}
    with pytest.raises((ValueError, TypeError), match=message):
        pk.fista(**arguments | change)


def test_progress_shows_only_when_asked_or_watched(misfit, capsys):
    pk.fista(misfit, pk.NormL1(), np.zeros(25))
    assert capsys.readouterr().err == ""
    pk.fista(misfit, pk.NormL1(), np.zeros(25), progress=True)
    assert "fista" in capsys.readouterr().err


def test_ctrl_c_ends_a_run_and_leaves_the_library_usable():
    code = """
import signal, threading, numpy as np, proxkit as pk
f = pk.SquaredError(np.arange(1e5))
threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
try:
    pk.fista(f, pk.NormL1(), np.zeros(100_000), step=1e-15, tol=0, max_iter=10**9)
except KeyboardInterrupt:
    print(pk.fista(f, pk.NormL1(), np.zeros(100_000)).status)
"""
    assert (
        run_python("import signal; signal.signal(2, signal.default_int_handler)" + code)
        == "converged\n"
    )
