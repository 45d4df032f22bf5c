"""Runs each contender of a suite in a process of its own, and prints times beside accuracy.

Separate processes keep one library's spinning BLAS threads from slowing the next.
"""

import importlib
import json
import math
import re
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

OURS = "proxkit"
# A call is repeated for this long, and at least three times: twice if slow, once if very slow.
BUDGET, SLOW, VERY_SLOW = 0.4, 2.0, 10.0
# Lets the BLAS threads that built a problem go to sleep before the timing starts.
SETTLE = 0.15


@dataclass(frozen=True)
class Case:
    """One row of a table.

    Attributes:
        problem: Builds the input, the same in every process.
        contenders: For each name, a function that prepares outside the timing and returns the call
            to time. A name in parentheses is a yardstick, such as a copy, and not a peer.
        accuracy: Describes a contender's answer to the problem.
        target: The wanted ratio of the fastest peer's time to ours.
    """

    name: str
    problem: Callable[[], Any]
    contenders: dict[str, Callable[[Any], Callable[[], Any]]]
    accuracy: Callable[[Any, Any], str]
    target: float | None = None


@dataclass
class Timed:
    """The answer of a call that keeps its own clock, to leave out work that is not its own."""

    seconds: float = 0.0
    answer: Any = None

    def add(self, call: Callable[[], Any]) -> Any:
        start = time.perf_counter()
        self.answer = call()
        self.seconds += time.perf_counter() - start
        return self.answer


def best_time(call: Callable[[], Any]) -> tuple[float, Any]:
    """The least seconds that `call` takes, and its answer."""
    best, batch, rounds, spent = math.inf, 1, 0, 0.0
    while spent < BUDGET or rounds < (3 if best < SLOW else 2 if best < VERY_SLOW else 1):
        answer = None
        start = time.perf_counter()
        for _ in range(batch):
            answer = call()
        elapsed = time.perf_counter() - start
        if isinstance(answer, Timed):
            return answer.seconds, answer.answer
        best, rounds = min(best, elapsed / batch), rounds + 1
        # The first call may compile or import, so it does not use up the budget.
        spent += elapsed if rounds > 1 or elapsed > SLOW else 0
        batch = math.ceil(1e-3 / best)
    return best, answer


def select(suite: str, pattern: str, data: Path | None) -> list[Case]:
    cases: Iterator[Case] = importlib.import_module(f"benchmarks.suites.{suite}").cases(data)
    return [case for case in cases if re.search(pattern, case.name)]


def work(cases: list[Case], contender: str) -> None:
    """Times one contender on every case that has it, and prints the figures as JSON."""
    figures = {}
    warnings.simplefilter("ignore")
    with redirect_stdout(sys.stderr):
        for case in (case for case in cases if contender in case.contenders):
            problem = case.problem()
            call = case.contenders[contender](problem)
            time.sleep(SETTLE)
            seconds, answer = best_time(call)
            yardstick = contender.startswith("(")
            figures[case.name] = (seconds, "" if yardstick else case.accuracy(problem, answer))
    print(f"\n{json.dumps(figures)}")


def compare(cases: list[Case], command: list[str], only: str) -> None:
    """Runs `command` once for each contender that matches `only`, and prints a Markdown table."""
    names = dict.fromkeys(name for case in cases for name in case.contenders)
    figures = {}
    for name in (name for name in names if re.search(only, name)):
        worker = subprocess.run([*command, "--worker", name], stdout=subprocess.PIPE, check=True)
        figures[name] = json.loads(worker.stdout.splitlines()[-1])

    print("| Case | proxkit | Others | Times faster | Target |\n|---|---|---|---|---|")
    for case in cases:
        row = {name: found[case.name] for name, found in figures.items() if case.name in found}
        ours = row.pop(OURS, None)
        peers = [seconds for name, (seconds, _) in row.items() if not name.startswith("(")]
        ratio = f"{min(peers) / ours[0]:.1f}" if ours and peers else ""
        others = "; ".join(f"{name} {_cell(*figure)}" for name, figure in row.items())
        cells = [case.name, _cell(*ours) if ours else "", others, ratio, f"{case.target or ''}"]
        print(f"| {' | '.join(cells)} |")


def _cell(seconds: float, accuracy: str) -> str:
    unit, size = next((u, s) for u, s in [("s", 1), ("ms", 1e-3), ("µs", 0)] if seconds >= s)
    return f"{seconds / (size or 1e-6):.3g} {unit}" + (f" ({accuracy})" if accuracy else "")
