"""The functions that formulas can call, beyond formulaic's own."""

from typing import Any

import numpy as np
import pandas as pd
from formulaic import transforms

from validation.data.limits import check_levels, check_size


def _categorical(values: Any, *args: Any, **kwargs: Any) -> Any:
    """formulaic's C, within the limits, and with whole numbers labelled 2 rather than 2.0."""
    values = pd.Series(getattr(values, "__wrapped__", values))
    levels = values.nunique()
    check_levels("its column", levels)
    check_size("it", len(values), levels)
    if values.dtype.kind == "f" and ((values % 1 == 0) & (values.abs() < 2**53)).all():
        values = values.astype(np.int64)
    return transforms.C(values, *args, **kwargs)


FUNCTIONS: dict[str, Any] = {
    "C": _categorical,
    "exp10": lambda x: 10.0**x,  # formulaic 1.2 raises x to the tenth power
    **{name: getattr(np, name) for name in ("abs", "sqrt", "log1p", "sin", "cos", "tanh")},
}
