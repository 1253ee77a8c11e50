from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from validation.core.process import collect_seldom

collect_seldom()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def shared_data():
    """Public data with published answers. It is not distributed with the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the published reference data (../shared/data) is absent")
    return folder
