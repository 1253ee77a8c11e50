"""Settings for a process that is ours alone."""

import atexit
import gc
import os
import warnings


def collect_seldom() -> None:
    """Imports make a million lasting objects, which Python would search again and again."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def draw_unseen() -> None:
    """Its figures only go into pages, so matplotlib need not look for a screen."""
    os.environ["MPLBACKEND"] = "agg"


def skip_notices() -> None:
    """ArviZ announces its next release on import, which is nothing to the user of a command."""
    warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)
