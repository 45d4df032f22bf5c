"""Robust PCA with L ≥ 0: min ½‖S + L − M‖² + λ₁‖S‖₁ + λ₂‖L‖_*."""

import numpy as np

import proxkit as pk

rng = np.random.default_rng(0)
low_rank = rng.standard_normal((16, 2)).clip(0) @ rng.standard_normal((2, 12)).clip(0)
M = low_rank + 5 * (rng.random((16, 12)) < 0.05) + 0.1 * rng.standard_normal((16, 12))
lam_sparse, lam_nuclear = 0.2, 0.7

f = pk.OfSum(pk.SquaredError(M), blocks=2)
g = pk.SeparableSum(pk.NormL1(lam_sparse), pk.NuclearNorm(lam_nuclear))
h = pk.SeparableSum(pk.Zero(), pk.IndNonnegative())
result = pk.davis_yin(f, g, h, (np.zeros_like(M), np.zeros_like(M)))

if __name__ == "__main__":
    S, L = result.x
    print(result, f"rank {np.linalg.matrix_rank(L)}, least entry of L {L.min():.1e}")
