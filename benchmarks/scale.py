"""Memory and time as problems grow. Linux only. Run `python -m benchmarks.scale --help`.

Memory is the peak of the process's own (anonymous) pages in the call, above what it held before.
"""

import argparse
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

import proxkit as pk

from . import problems


def own_bytes() -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith("RssAnon"))


def measured(call: Callable[[], Any]) -> tuple[Any, float, int]:
    """The call's result, its seconds, and the most memory that it added."""
    before, done = own_bytes(), threading.Event()
    seen = [before]

    def watch() -> None:
        while not done.wait(0.005):
            seen.append(own_bytes())

    watcher = threading.Thread(target=watch)
    watcher.start()
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    done.set()
    watcher.join()
    return result, seconds, max(*seen, own_bytes()) - before


def seconds_a_step(call: Callable[..., Any]) -> float:
    """The shortest of the first few iterations of `call`."""
    stamps: list[float] = []

    def stamp(state: pk.State) -> bool:
        stamps.append(time.perf_counter())
        return state.iteration == 4

    call(callback=stamp)
    return float(np.diff(stamps).min())


def fill_spiked(out: Any, rank: int = 10) -> Any:
    """Fills `out` with low rank plus noise of 0.1 and 5% spikes of ±8, in bands."""
    rng = np.random.default_rng(0)
    right = rng.standard_normal((rank, out.shape[1]))
    errors = problems.spikes((4000, out.shape[1]), 0.05, 8.0) + 0.1 * rng.standard_normal(
        (4000, out.shape[1])
    )
    for band in np.array_split(out, -(-len(out) // 4000)):
        band[:] = rng.standard_normal((len(band), rank)) @ right
        band += np.roll(errors[: len(band)], rng.integers(out.shape[1]), axis=1)
    return out


def split(name: str, m: Any) -> pk.Decomposition:
    if name == "sparse_plus_low_rank":
        return pk.sparse_plus_low_rank(m, 0.3, 0.3 * len(m) ** 0.5)
    return pk.pcp(m) if name == "pcp" else pk.robust_pca(m)


def tall(name: str, rows: str) -> None:
    m = fill_spiked(np.empty((int(rows), 400)))
    result, seconds, added = measured(lambda: split(name, m))
    beyond = added - sum(part.nbytes for part in (result.sparse, result.U, result.Vt))
    print(
        f"{result}: {1e3 * seconds / result.n_iter:.1f} ms an iteration,",
        f"{beyond / m.nbytes:.2f}× the input",
    )


def ratings(rows: int, entries: int, cols: int = 17_800, rank: int = 20) -> Any:
    """Rank 20 plus noise, with log-normal counts in rows and columns."""
    rng = np.random.default_rng(0)
    right = rng.standard_normal((cols, rank), np.float32)
    popularity, activity = rng.lognormal(0, 1.3, cols), rng.lognormal(0, 1, rows)
    # Drawing with replacement repeats about a tenth of the cells.
    counts = np.ceil(activity / activity.sum() * entries * 1.1).astype(int)
    urn = rng.choice(cols, 1 << 22, p=popularity / popularity.sum())
    bands = []
    for band in np.array_split(counts, rows // 2000):
        keys = (
            np.repeat(np.arange(len(band)) * cols, band)
            + urn[rng.integers(urn.size, size=band.sum())]
        )
        keys.sort()
        row, col = np.divmod(keys[np.diff(keys, prepend=-1) > 0].astype(np.int32), cols)
        values = (rng.standard_normal((len(band), rank), np.float32) @ right.T)[row, col]
        noisy = values + rng.standard_normal(values.size)
        bands.append(scipy.sparse.csr_array((noisy, (row, col)), (len(band), cols)))
    return scipy.sparse.vstack(bands, "csr")


def netflix(share: str) -> None:
    x = ratings(int(480_000 * float(share)), int(1e8 * float(share)))
    lam = 250 + 550 * float(share)
    result, seconds, added = measured(lambda: pk.soft_impute(x, lam))
    print(f"{x.nnz:,} entries, {result}: {seconds:.0f} s, {added / 1e9:.2f} GB beyond the input")
    print(f"  {seconds_a_step(partial(pk.hard_impute, x, 20)):.3f} s a sweep at rank 20")


def cai() -> None:
    """The large case of Cai, Candès and Shen: 30,000², rank 10, 0.4% observed."""
    rng, n = np.random.default_rng(0), 30_000
    left, right = rng.standard_normal((2, n, 10))
    rows, cols = np.divmod(rng.choice(n * n, 3_600_000, replace=False), n)
    x = scipy.sparse.csr_array((np.einsum("ij,ij->i", left[rows], right[cols]), (rows, cols)))
    result, seconds, _ = measured(lambda: pk.hard_impute(x, 10))
    sides = np.c_[left, -result.U * result.s], np.c_[right, result.Vt.T]
    error = np.linalg.norm(np.linalg.qr(sides[0], "r") @ np.linalg.qr(sides[1], "r").T)
    print(f"{result}: {seconds:.1f} s, error {error / np.linalg.norm(result.s):.0e}")


def mapped() -> None:
    """An 8 GB file in the temporary folder."""
    with tempfile.TemporaryDirectory() as folder:
        m = fill_spiked(
            np.lib.format.open_memmap(f"{folder}/m.npy", "w+", float, (1_000_000, 1000))
        )
        result, seconds, added = measured(lambda: split("sparse_plus_low_rank", m))
        print(f"{result}: {seconds:.0f} s, {added / 1e9:.2f} GB added")


def scheduler() -> None:
    """What a pass costs on a local cluster when its blocks are too small to take any time."""
    import dask.array as da
    from dask.distributed import Client

    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        for blocks in (10, 100):
            m = da.random.default_rng(0).normal(size=(50 * blocks, 10), chunks=(50, -1))
            print(f"{blocks} blocks: {seconds_a_step(partial(pk.hard_impute, m, 2)):.3f} s a pass")


def main() -> None:
    splitters = ("sparse_plus_low_rank", "robust_pca", "pcp")
    runs = {
        "tall": [(name, rows) for name in splitters for rows in ("8000", "80000")],
        "netflix": [("0.1",), ("1",)],
        "cai": [()],
        "mapped": [()],
        "scheduler": [()],
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale")
    parser.add_argument("case", choices=runs)
    parser.add_argument("--worker", nargs="*", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker is not None:
        globals()[arguments.case](*arguments.worker)
        return
    # A process for each, so that memory freed by one is not counted as another's.
    for run in runs[arguments.case]:
        command = [sys.executable, "-W", "ignore", "-m", "benchmarks.scale", arguments.case]
        subprocess.run([*command, "--worker", *run], check=True)


if __name__ == "__main__":
    main()
