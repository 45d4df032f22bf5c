"""Total-variation denoising of an image: min ½‖X − noisy‖² + λ·TV(X), in two ways."""

import numpy as np

import proxkit as pk

rows, cols = np.mgrid[:32, :32]
clean = 0.6 * (np.hypot(rows - 12, cols - 14) < 8) + 0.4 * (cols > 22)
noisy = clean + 0.15 * np.random.default_rng(0).standard_normal(clean.shape)
lam = 0.15

# Denoising is one prox.
denoised = pk.TotalVariation2D(lam).prox(noisy)

# Split up, the same problem takes another loss, a blur or a constraint in its stride.
D = pk.FiniteDifferences(noisy.shape)
result = pk.primal_dual(pk.Zero(), pk.SquaredError(noisy), pk.NormL21(lam), D, noisy)

if __name__ == "__main__":
    print(result)
    for name, image in {"noisy": noisy, "prox": denoised, "primal_dual": result.x}.items():
        print(f"{name}: error {np.sqrt(np.mean((image - clean) ** 2)):.4f}")
