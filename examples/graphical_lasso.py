"""The graphical lasso: min tr(SX) − log det X + λ Σ |Xᵢⱼ| over the entries off the diagonal."""

import numpy as np

import proxkit as pk

n = 15
chain = np.eye(n) + 0.45 * (np.eye(n, k=1) + np.eye(n, k=-1))
samples = np.random.default_rng(0).multivariate_normal(np.zeros(n), np.linalg.inv(chain), 400)
S = np.cov(samples.T)
lam = 0.3

result = pk.admm(pk.LogDetLoss(S), pk.NormL1(lam, weights=1 - np.eye(n)), np.eye(n))

if __name__ == "__main__":
    print(result, "has", np.count_nonzero(np.triu(result.x, 1)), "edges")
