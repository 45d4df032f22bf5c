"""The nearest correlation matrix: min ½‖X − G‖² with X ⪰ 0 and a unit diagonal."""

import numpy as np

import proxkit as pk

n = 12
G = np.triu(np.random.default_rng(0).uniform(-1, 1, (n, n)), 1)
G = G + G.T + np.eye(n)

unit_diagonal = pk.IndBox(2 * np.eye(n) - 1, 1)
result = pk.davis_yin(pk.SquaredError(G), unit_diagonal, pk.IndPSD(), G)

if __name__ == "__main__":
    before, after = np.linalg.eigvalsh(G)[0], np.linalg.eigvalsh(result.x)[0]
    print(result, f"raises the least eigenvalue from {before:.2f} to {after:.1e}")
