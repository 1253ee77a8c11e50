"""A study file: many cases, as every combination of data, formula, model, sampler and seed."""

import math
import tomllib
from collections.abc import Iterator
from dataclasses import fields, replace
from itertools import product
from pathlib import Path
from typing import Any

from validation.checks.validate.crosscheck import Crosscheck
from validation.core.errors import InputError
from validation.core.text import closest, quote
from validation.data import BUNDLED, ReadOptions, load_designs
from validation.fit.exact import matched
from validation.fit.settings import Settings
from validation.fit.specs import chosen_models, default_model, reading_for, spell
from validation.runs.cases import Case

MAX_CASES = 10_000
_AXES = ("data", "formula", "model", "family", "sampler", "seed")
_SETTINGS = ("draws", "chains", "false_alarm_rate")
_READING = tuple(field.name for field in fields(ReadOptions))
_KEYS = ("name", *_AXES, *_SETTINGS, *_READING)


def load_study(path: Path, settings: Settings, reading: ReadOptions) -> list[Case]:
    """Each [[case]] table overrides the top-level keys, which override the command's options."""
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise InputError(f"no such study file: {str(path)!r}") from None
    except ValueError as error:
        raise InputError(f"{str(path)!r} is not valid TOML: {error}") from None
    tables = document.pop("case", [{}])
    if not (isinstance(tables, list) and tables and all(isinstance(t, dict) for t in tables)):
        raise InputError("write each group of cases under its own [[case]] heading")
    defaults = {"model": None, "family": None, "sampler": settings.sampler, "seed": settings.seed}
    groups = [_checked(defaults | _inherited(document, table) | table) for table in tables]
    total = sum(math.prod(len(group[axis]) for axis in _AXES) for group in groups)
    if total > MAX_CASES:
        raise InputError(f"the study has {total:,} cases, and the limit is {MAX_CASES:,}")
    return [case for group in groups for case in _cases(group, path.parent, settings, reading)]


def _inherited(document: dict[str, Any], table: dict[str, Any]) -> dict[str, Any]:
    """A case's own model or family overrides both."""
    either = {"model", "family"}
    return {k: v for k, v in document.items() if k not in either or either.isdisjoint(table)}


def _checked(group: dict[str, Any]) -> dict[str, Any]:
    for key in group:
        if key not in _KEYS:
            near = closest(key, [*_KEYS, "case"])
            hint = f"did you mean {near!r}?" if near else f"the keys are {', '.join(_KEYS)}"
            raise InputError(f"the study has an unknown key, {quote(key)}; {hint}")
    for axis in _AXES:
        if group.get(axis, []) == []:
            raise InputError(f"every case of the study needs a value for {axis!r}")
        group[axis] = group[axis] if isinstance(group[axis], list) else [group[axis]]
        if axis != "seed" and not all(isinstance(value, str | None) for value in group[axis]):
            raise InputError(f"the study's {axis!r} must be text, or a list of texts")
    return group


def _cases(
    group: dict[str, Any], folder: Path, settings: Settings, reading: ReadOptions
) -> Iterator[Case]:
    settings = replace(settings, **{key: group[key] for key in _SETTINGS if key in group})
    reading = replace(reading, **{key: group[key] for key in _READING if key in group})
    given = ([text for text in group[axis] if text is not None] for axis in ("model", "family"))
    models = chosen_models(*given) or [None]
    reading = reading_for(models, reading)
    for data in group["data"]:
        source = data if data in BUNDLED else folder / Path(data).expanduser()
        designs = load_designs(source, group["formula"], reading)
        for design, model, sampler, seed in product(
            designs, models, group["sampler"], group["seed"]
        ):
            described = "default model" if model is None else spell(model)
            # A name holds everything that can vary, so that adding cases never renames one.
            parts = [group.get("name"), data, design.formula, described, sampler, f"seed {seed}"]
            name = " | ".join(str(part) for part in parts if part)
            own = replace(settings, sampler=sampler, seed=seed)
            exact, coded = matched(model or default_model(design), design)
            yield Crosscheck(name, exact, coded, own, notes={"notes": coded.notes})
