"""The lasso: min ½‖Ax − b‖² + λ‖x‖₁."""

import numpy as np

import proxkit as pk

rng = np.random.default_rng(0)
A = rng.standard_normal((100, 200))
b = A[:, :8] @ rng.uniform(1, 3, 8) + 0.1 * rng.standard_normal(100)
lam = 5.0

result = pk.fista(pk.LeastSquares(A, b), pk.NormL1(lam), np.zeros(200))

if __name__ == "__main__":
    print(result, "selects", np.flatnonzero(result.x))
