"""Threads, child processes and memory."""

import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from references import low_rank, run_python

import proxkit as pk

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, or forks")


def objective(seed):
    m = low_rank(np.random.default_rng(seed), 600, 300, 4)
    return pk.sparse_plus_low_rank(m, 1, 25).objective


@linux_only
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_children_work_after_the_parent_has_used_its_threads(method):
    expected = [objective(seed) for seed in range(2)]
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map_async(objective, range(2)).get(120) == expected
    assert objective(0) == expected[0]


def test_many_threads_solve_at_once():
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(objective, [0, 1] * 6)) == pytest.approx(
            [objective(0), objective(1)] * 6
        )


def test_a_raising_callback_leaves_the_library_usable():
    expected = objective(0)
    with pytest.raises(ZeroDivisionError):
        pk.pcp(np.eye(300), callback=lambda state: 1 / 0)
    assert objective(0) == expected


WORKERS = """
import os, pathlib
{before}
import numpy as np, proxkit as pk
pk.robust_pca(np.ones((2000, 300)), {keywords})
names = [task.read_text() for task in pathlib.Path("/proc/self/task").glob("*/comm")]
print(sum(name.startswith("proxkit") for name in names))
"""


@linux_only
@pytest.mark.parametrize(
    ("before", "keywords"),
    [
        ("", "threads=1"),
        ("os.environ['OMP_NUM_THREADS'] = '1'", ""),
        ("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", ""),
    ],
)
def test_one_thread_means_no_worker(before, keywords):
    assert run_python(WORKERS.format(before=before, keywords=keywords)) == "0\n"


@linux_only
@pytest.mark.skipif(multiprocessing.cpu_count() < 2, reason="needs two CPUs")
def test_the_caller_overrides_the_environment():
    before = "os.environ['OMP_NUM_THREADS'] = '1'"
    assert run_python(WORKERS.format(before=before, keywords="threads=2")) == "1\n"


MEMORY = """
import resource, numpy as np, proxkit as pk
def peak():
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
rng = np.random.default_rng(0)
"""


@linux_only
def test_memory_stays_flat_over_many_calls():
    code = """
f, x = pk.SeparableSum(pk.NormL1(), pk.NuclearNorm()), tuple(rng.standard_normal((2, 4, 3)))
def work(calls):
    for call in range(calls):
        f.prox(x)
        if call % 200 == 0:
            pk.soft_impute(x[0], 1).filled
work(5000)
before = peak()
work(100_000)
print(peak() - before)
"""
    assert int(run_python(MEMORY + code)) < 1e6


@linux_only
@pytest.mark.parametrize("call", ["pk.robust_pca(m)", "pk.pcp(m)", "pk.soft_impute(m, 9).filled"])
def test_a_very_tall_matrix_takes_a_small_multiple_of_its_size(call):
    code = f"""
m = rng.standard_normal((400_000, 1)) * np.ones(5)
m[::7, 2] += 30
before = peak()
{call}
print((peak() - before) / m.nbytes)
"""
    assert float(run_python(MEMORY + code)) < 8


@pytest.mark.parametrize(
    "call", [pk.pcp, pk.robust_pca, pk.complete, lambda x: pk.soft_impute(x, 1)]
)
def test_a_job_beyond_any_memory_is_refused(call):
    with pytest.raises(MemoryError):
        call(np.broadcast_to(1.0, (10**7, 10**7)))
