"""Fills the gaps in a table of readings: a column for each sensor, and rows in order of time."""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import proxkit as pk

MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan"]


def generated_readings(hours: int = 1000) -> pd.DataFrame:
    """Four sensors in their own units that follow the day and the weather, a tenth missing."""
    rng = np.random.default_rng(0)
    causes = np.c_[np.sin(np.arange(hours) * np.pi / 12), rng.normal(0, 0.1, hours).cumsum()]
    signals = causes @ rng.normal(size=(2, 4)) + rng.normal(0, 0.05, (hours, 4))
    table = pd.DataFrame(
        signals * [4, 8, 5, 60] + [15, 60, 1013, 600],
        index=pd.date_range("2024-01-01", periods=hours, freq="h", name="time"),
        columns=["temperature", "humidity", "pressure", "co2"],
    )
    return table.round(1).mask(rng.random(table.shape) < 0.1)


def read_readings(path: Path, sep: str, time: str) -> pd.DataFrame:
    # All as text: times need no parsing, and a bad reading can be shown as it was typed. This
    # engine tells a row that ends early (NaN) from one that ends in empty cells ("").
    cells = pd.read_csv(
        path, sep=sep, header=None, dtype=str, keep_default_na=False, engine="python"
    ).map(str.strip, na_action="ignore")
    cells = cells[cells.fillna("").ne("").any(axis=1)]
    header = cells.iloc[0].tolist() if len(cells) else []
    if time not in header or "" in header or len(set(header)) < len(header):
        raise ValueError(
            f"the header {header} must name each column once, {time!r} too; see --sep and --time"
        )
    if (table := cells[1:].set_axis(header, axis=1)).empty:
        raise ValueError("there are no readings under the header")
    # A line of units or of totals has no digit where its time should be.
    if len(bad := table[table.isna().any(axis=1) | ~table[time].str.contains(r"\d", na=False)]):
        raise ValueError(f"row {bad.index[0] + 1} needs a time and a cell for each sensor")
    text = table.set_index(time)
    readings: pd.DataFrame = text.apply(pd.to_numeric, errors="coerce").astype(float)
    for row, col in np.argwhere(~np.isfinite(readings) & ~text.isin(MISSING))[:1]:
        raise ValueError(
            f"{text.columns[col]!r} at {text.index[row]} is {text.iat[row, col]!r}: "
            "write a number like 1234.5, or leave the cell empty"
        )
    return readings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="a CSV file in UTF-8, with a header")
    parser.add_argument("--sep", default=",", help="the character between fields")
    parser.add_argument("--time", default="time", help="the column that labels the rows")
    parser.add_argument("--lags", type=int, default=1, help="0 if the rows are in no order")
    args = parser.parse_args()
    try:
        table = read_readings(args.file, args.sep, args.time) if args.file else generated_readings()
        result = pk.complete(table, "table", lags=args.lags)
    except (OSError, ValueError) as error:
        parser.exit(1, f"{args.file or parser.prog}: {error}\n")
    print(f"{result}\n{table.isna().sum().sum()} cells were missing", file=sys.stderr)
    print(result.filled.to_csv(lineterminator="\n") if args.file else result.filled)


if __name__ == "__main__":
    main()
