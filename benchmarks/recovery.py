"""How well robust PCA recovers planted matrices as their rank and their outliers grow.

python -m benchmarks.recovery
"""

import warnings

import numpy as np

import proxkit as pk

from .problems import relative_error, spikes
from .suites.survey import Planted

SHARES = (0.02, 0.1, 0.2, 0.3)
MATRICES = [
    *(Planted((400, 400), rank, noise=0.01) for rank in (4, 40, 80, 120)),
    Planted((400, 400), 40, noise=0.01, decay=0.03),
    *(Planted((4000, 50), rank, noise=0.01) for rank in (2, 10)),
    Planted((1000, 10), 1, noise=0.01),
]


def errors(planted: Planted, share: float) -> str:
    m, outlying = planted.seen(share), spikes(planted.shape, share, 1) != 0
    told = pk.hard_impute(np.where(outlying, np.nan, m), planted.rank)
    fits = (pk.robust_pca(m), pk.pcp(m), told)
    return " / ".join(f"{relative_error(fit.low_rank, planted.truth):.3f}" for fit in fits)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Matrix |", *(f"{share:.0%} outliers |" for share in SHARES))
    print("|---" * (1 + len(SHARES)) + "|")
    for planted in MATRICES:
        print(f"| {planted} |", *(f"{errors(planted, share)} |" for share in SHARES))
