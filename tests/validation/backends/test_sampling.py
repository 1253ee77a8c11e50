import os
import subprocess
import sys

import pytest

SCRIPT = """
import analytic
from validation.backends.pymc.samplers import sampler_for
from validation.backends.sampling import Effort
from validation.data import Design
from validation.fit.pairs import shipped_twin

model = analytic.NormalInverseGamma(precision=1, noise_shape=2, noise_scale=1)
twin = shipped_twin(model, Design.from_arrays([[1, 0.3], [1, 2.1], [1, -1.7]], [1.1, 2.3, 0.2]))
print(sampler_for(twin)(Effort(draws=5, chains=1), 0).values["w"].tolist())
"""


@pytest.mark.slow
def test_the_draws_do_not_depend_on_what_the_compiler_has_cached(tmp_path):
    environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path},cxx="}
    cold, warm = (
        subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment) for _ in range(2)
    )
    assert cold.startswith(b"[[[")
    assert cold == warm
