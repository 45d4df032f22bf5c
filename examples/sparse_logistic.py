"""Sparse logistic regression: min Σ log(1 + exp(−yᵢ·⟨aᵢ, w⟩)) + λ‖w‖₁, with a free intercept."""

import numpy as np

import proxkit as pk

rng = np.random.default_rng(0)
features = rng.standard_normal((300, 40))
y = np.sign(features[:, :4].sum(axis=1) + 1 + rng.standard_normal(300))
A = np.column_stack([features, np.ones(300)])
lam = 8.0

loss = pk.Precompose(pk.LogisticLoss(y), A)
penalty = pk.NormL1(lam, weights=[1] * 40 + [0])
result = pk.panoc(loss, penalty, np.zeros(41))

if __name__ == "__main__":
    print(result, "selects", np.flatnonzero(result.x[:-1]))
