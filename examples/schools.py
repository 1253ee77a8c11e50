"""Two models of the eight schools (Rubin 1981), for `crosscheck diagnose` and `compare`."""

import numpy as np
import pymc as pm

EFFECT = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERROR = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
SCHOOLS = {"school": list("ABCDEFGH")}

with pm.Model(coords=SCHOOLS) as pooled:
    pm.Normal("effect", pm.Normal("mean", 0, 10), ERROR, observed=EFFECT, dims="school")

with pm.Model(coords=SCHOOLS) as partly_pooled:
    own = pm.HalfNormal("spread", 10) * pm.Normal("z", dims="school")
    pm.Normal("effect", pm.Normal("mean", 0, 10) + own, ERROR, observed=EFFECT, dims="school")
