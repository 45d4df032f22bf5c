"""Every published figure of the two worked examples, from the code in `examples`."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from references import nuclear_norm, relative_error

import proxkit as pk


def example(name):
    return SimpleNamespace(**runpy.run_path(Path(__file__).parents[1] / "examples" / f"{name}.py"))


@pytest.mark.parametrize("way", ["by_loop", "by_solver"])
def test_robust_pca(worked, way):
    S, L = getattr(example("robust_pca"), way)()
    G = S + L - worked["rpca_M"]
    objective = 0.5 * np.sum(G**2) + 0.5 * np.abs(S).sum() + 2.5 * nuclear_norm(L)
    assert objective == pytest.approx(606.365666221, abs=1e-8)
    assert np.linalg.matrix_rank(L) == 2
    assert relative_error(L, worked["rpca_L0"]) == pytest.approx(0.0675, abs=5e-5)
    assert np.count_nonzero(S) == 101
    assert S[worked["rpca_S0"] != 0].all()
    np.testing.assert_allclose(G[S != 0], -0.5 * np.sign(S[S != 0]), atol=1e-6)
    assert np.abs(G).max() <= 0.5 + 1e-6
    assert np.linalg.norm(G, 2) <= 2.5 + 1e-6


def test_soft_impute_loop():
    completion = example("completion")
    Z = completion.by_loop(completion.soft, 100)
    values = [float(f"{value:.3g}") for value in np.linalg.svd(Z, compute_uv=False)[:5]]
    assert values == [60.3, 50.7, 42.2, 0.0484, 0.0253]
    assert completion.error_on_missing(Z) == pytest.approx(0.0032, abs=5e-5)


@pytest.mark.parametrize(
    ("lam", "optimum"), [(5, 641.501541407), (1, 147.416398644), (0.01, 1.5333989)]
)
def test_soft_impute_to_convergence(lam, optimum):
    completion = example("completion")
    Z = completion.by_solver([pk.NuclearNorm(lam)])
    objective = 0.5 * np.sum((Z - completion.M)[completion.observed] ** 2) + lam * nuclear_norm(Z)
    assert objective == pytest.approx(optimum, abs=2e-9)
    if lam == 0.01:
        assert completion.error_on_missing(Z) == pytest.approx(0.00185, abs=5e-6)


def test_hard_impute():
    completion = example("completion")
    Z = completion.by_loop(completion.hard, 300)
    assert np.linalg.matrix_rank(Z) == 3
    assert completion.error_on_missing(Z) == pytest.approx(1.8e-9, abs=5e-11)
    assert completion.error_on_missing(completion.by_solver(completion.hard)) < 1e-8
