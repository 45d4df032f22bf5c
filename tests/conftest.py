from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def worked():
    """The matrices of the two worked examples, by name."""
    files = (Path(__file__).parent / "worked").glob("*.csv")
    return {file.stem: np.loadtxt(file, delimiter=",") for file in files}
