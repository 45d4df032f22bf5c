"""Splits a video from a fixed camera into background and foreground, and draws both."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import proxkit as pk
from proxkit import plot


def generated_frames(count: int = 120, height: int = 72, width: int = 128) -> NDArray[np.uint8]:
    """A street under drifting light, with a car, a ball and sensor noise."""
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:height, :width]
    roofs = np.repeat(rng.integers(8, 30, width // 16), 16)
    windows = (y > roofs + 2) & (y % 8 < 3) & ((x + 2) % 8 > 4)
    markings = (y == 59) & (x % 16 < 8)
    street = np.select([markings, y > 46, windows, y > roofs], [200, 70, 170, 110], 210 - y)

    t = np.linspace(0, 1, count)[:, None, None]
    frames = street * (1 + 0.15 * np.sin(6 * t) * x / width)
    from_car = abs(x - (width + 40) * t + 20)
    frames[(from_car < 11) & (abs(y - 54) < 3) | (from_car < 6) & (abs(y - 50) < 3)] = 235
    frames[np.hypot(x - width * (1 - t), y - 42 + 34 * abs(np.sin(11 * t))) < 4] = 15
    return np.array(rng.normal(frames, 2).clip(0, 255), np.uint8)


def read_frames(path: Path) -> NDArray[Any]:
    try:
        frames = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise ValueError(f"not a .npy file of numbers, as np.save writes: {error}") from None
    if frames.ndim < 3:
        raise ValueError(f"it must hold frames × height × width, but has shape {frames.shape}")
    return frames


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="a .npy array of grey or RGB frames")
    parser.add_argument("--out", type=Path, default="video.png", help="the picture to write")
    args = parser.parse_args()
    try:
        frames = read_frames(args.file) if args.file else generated_frames()
        split = pk.robust_pca(frames.reshape(len(frames), -1))
        plot.frames(frames, split).savefig(args.out)
    except (OSError, TypeError, ValueError) as error:
        parser.exit(1, f"{args.file or parser.prog}: {error}\n")
    print(f"{split}\nwrote {args.out}")


if __name__ == "__main__":
    main()
