"""Users' names and labels, and how messages quote them."""

import difflib
import unicodedata
from collections.abc import Sequence

_SHOWN = 8
_SPACING = "\u00a0\u202f\u3000\u200c\u200d"  # spaces and joiners that some languages need
LONGEST_SPELLING = 1000  # characters of a model that are shown; results.json has them all


def tidy(name: object) -> str:
    """The spelling under which a name or a label is matched: what looks the same is the same."""
    return " ".join(unicodedata.normalize("NFC", str(name)).split())


def likeness(label: str) -> str:
    """What is left of a label without the differences that are usually slips of typing."""
    visible = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", label)))
    return visible.casefold().strip(".,; ")


def quote(text: str) -> str:
    """A user's text for a one-line message: short, and with no control characters."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def in_formula(name: str) -> str:
    """A column's name as a formula must spell it."""
    return name if name.replace(".", "_").isidentifier() else f"`{quote(name)[1:-1]}`"


def listing(names: Sequence[str]) -> str:
    """The first few names, quoted."""
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(map(quote, names[:_SHOWN])) + more


def closest(name: str, known: Sequence[str]) -> str | None:
    """The known name that was probably meant."""
    folded = {other.casefold(): other for other in known}
    near = difflib.get_close_matches(name.casefold(), folded, n=1)
    starts = [other for other in folded if other.startswith(name.casefold() + " ")]
    return next((folded[other] for other in near + starts), None)


def printable(text: object) -> str:
    """Text that cannot move a cursor, change a colour or reverse a line, whoever wrote it."""
    return "".join(c if c.isprintable() or c in _SPACING else repr(c)[1:-1] for c in str(text))


def shortened(label: str, most: int) -> str:
    """Printable, and cut in the middle, since like names differ at their ends."""
    label = printable(label)
    return label if len(label) <= most else f"{label[: most // 2]}…{label[-((most - 1) // 2) :]}"


def spread_label(match: str, spread: float) -> str:
    """A column of a sweep of priors."""
    if match == "stated":
        return "as stated" if spread == 1 else f"× {spread:g}"
    return f"{'R²' if match == 'r2' else match} {spread:g}"
