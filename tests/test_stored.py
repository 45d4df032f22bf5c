"""Objects that earlier releases saved must go on opening, whole.

`stored/format-N.pickle` is never edited. For a new format, add one: python tests/test_stored.py
"""

import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from references import holed, low_rank

import proxkit as pk
from proxkit._stored import FORMAT
from proxkit.sklearn import LowRankImputer, RobustPCA

FOLDER = Path(__file__).parent / "stored"
# What each kind of object is asked, given the matrix that it was made from.
QUESTIONS = {
    "function": lambda f, x: f.prox((np.nan_to_num(x),) * 2),
    "solution": lambda result, x: [result.x, result.history.objective],
    "split": lambda result, x: [result.sparse, result.low_rank, result.transform(x), result.noise],
    "imputation": lambda result, x: [result.filled, result.U, result.transform(x), result.gap],
    "ids": lambda result, x: [result.predict("row 3", [0, 1]), result.filled],
    "completion": lambda result, x: [result.filled, result.transform(x), result.validation.errors],
    "estimator": lambda estimator, x: [estimator.transform(x)],
}


def samples():
    rng = np.random.default_rng(0)
    x = holed(rng, low_rank(rng, 20, 8, 2) + 0.05 * rng.standard_normal((20, 8)), 0.85)
    rows, cols = np.nonzero(~np.isnan(x))
    triplets = pk.Triplets([f"row {row}" for row in rows], cols, x[rows, cols])
    loss, penalty = pk.SquaredError(x), pk.NormL1(0.5, np.ones(x.shape))
    objects = [
        ("function", pk.SeparableSum(penalty, pk.NuclearNorm(2))),
        ("solution", pk.fista(loss, penalty, np.zeros(x.shape))),
        ("split", pk.robust_pca(x)),
        ("imputation", pk.soft_impute(x, 1)),
        ("imputation", pk.soft_impute(scipy.sparse.csr_array((x[rows, cols], (rows, cols))), 1)),
        ("ids", pk.hard_impute(triplets, 2)),
        ("completion", pk.complete(x, "table", lags=1)),
        ("completion", pk.complete(x, "ratings")),
        ("estimator", RobustPCA(2).fit(x)),
        ("estimator", LowRankImputer().fit(x)),
    ]
    return x, [(kind, pickle.dumps(made), QUESTIONS[kind](made, x)) for kind, made in objects]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_sample_gives_the_answers_that_it_gave(version):
    x, saved = pickle.loads((FOLDER / f"format-{version}.pickle").read_bytes())
    assert {kind for kind, _, _ in saved} == set(QUESTIONS)
    for kind, stored, answers in saved:
        for answer, expected in zip(QUESTIONS[kind](pickle.loads(stored), x), answers, strict=True):
            np.testing.assert_allclose(answer, expected, atol=1e-7)


def test_a_later_format_is_refused():
    result = pk.pcp(np.ones((2, 2)))
    with pytest.raises(ValueError, match="upgrade proxkit"):
        result.__setstate__((FORMAT + 1, {}))


if __name__ == "__main__":
    with (FOLDER / f"format-{FORMAT}.pickle").open("xb") as file:
        pickle.dump(samples(), file)
