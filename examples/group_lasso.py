"""The group lasso: min ½‖Ax − b‖² + λ Σ ‖x_g‖₂."""

import numpy as np

import proxkit as pk

rng = np.random.default_rng(0)
groups = np.repeat(np.arange(20), 5)
A = rng.standard_normal((60, 100))
b = A @ np.isin(groups, [3, 11]) + 0.1 * rng.standard_normal(60)
lam = 10.0

result = pk.fista(pk.LeastSquares(A, b), pk.GroupNormL2(lam, groups), np.zeros(100))

if __name__ == "__main__":
    print(result, "selects the groups", np.unique(groups[result.x != 0]))
