"""The command line of the benchmarks."""

import argparse
import pkgutil
import sys
from pathlib import Path

from . import harness, suites

names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("suite", choices=names)
parser.add_argument("--case", default="", help="run only the cases that match this pattern")
parser.add_argument("--only", default="", help="run only the contenders that match this pattern")
parser.add_argument(
    "--data", type=Path, help="the folder of real data sets, which adds their cases"
)
parser.add_argument("--worker", help=argparse.SUPPRESS)
arguments = parser.parse_args()

cases = harness.select(arguments.suite, arguments.case, arguments.data)
if arguments.worker:
    harness.work(cases, arguments.worker)
else:
    harness.compare(cases, [sys.executable, "-m", "benchmarks", *sys.argv[1:]], arguments.only)
