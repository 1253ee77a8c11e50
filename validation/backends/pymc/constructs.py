"""Say of each term of a PyMC model whether it should integrate to 1.

A distribution of PyMC's own under its default transform should, and gets a quick test. Anything
else is marked unchecked, to be measured in full; what has no evidence to speak of is refused.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions import transforms
from pymc.logprob.transforms import ChainedTransform
from pytensor.graph.basic import equal_computations
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors, io_toposort
from pytensor.tensor.random.type import RandomType

from validation.backends.pymc.batching import plain
from validation.backends.pymc.flat import FlatModel
from validation.backends.pymc.internals import default_transform, has_users_logp, kinds_of
from validation.backends.pymc.lkj import lkj_log_mass
from validation.backends.pymc.terms import TermGraphs
from validation.backends.records import Findings, Part, Term
from validation.core.errors import InputError

# Operations are known by class name, since several classes are private or on one stack only.
_IMPROPER = {"FlatRV", "HalfFlatRV"}
_MINIBATCH = {"MinibatchRandomVariable", "MinibatchOp", "MinibatchIndexRV"}
_ATOMS = {"CensoredRV", "DiracDeltaRV", "_HurdleRV"}
_LKJ = {"LKJCorrRV", "_LKJCholeskyCovRV"}
_MIXTURES = {"_BaseMixtureRV", "MixtureRV", "CustomSymbolicDistRV", "ZeroInflatedRV"}
_UNNORMALISED = {"ICARRV", "CARRV"}
_FLATTENING = {"Clip", "Maximum", "Minimum", "ScalarMaximum", "ScalarMinimum", "Floor", "Ceil"}
_FLATTENING |= {"RoundHalfToEven", "RoundHalfAwayFromZero"}
_CHOOSING = {"Switch", "IfElse", "Join", "MakeVector"}
_TRUSTED = {"pymc", "pytensor", "pymc_models"}
_ELEMENTWISE = {"log", "logodds", "interval", "circular"}


def inspect(graphs: TermGraphs) -> Findings:
    model, found = graphs.flat.model, Findings()
    for rv in dict.fromkeys(model.basic_RVs):
        found.terms.append(_term(graphs, rv, found))
    for potential in model.potentials:
        parents, why = _parents(model, [potential]), "it is a Potential"
        found.terms.append(Term(potential.name, "potential", parents, unchecked=why))
    first, second = (graphs.density.at(graphs.flat.initial_point[None]) for _ in range(2))
    if not np.array_equal(first, second, equal_nan=True):
        raise InputError("the model's log density is random, so it has no evidence to estimate")
    found.terms = [replace(term, entries=graphs.entries[term.name]) for term in found.terms]
    return found


def _term(graphs: TermGraphs, rv: Any, found: Findings) -> Term:
    model, free = graphs.flat.model, rv in graphs.flat.columns
    dist = _distribution(model, rv)
    nodes = list(_own_nodes(model, [dist] if free else [dist, model.rvs_to_values[rv]]))
    kinds = {kind for node in nodes for kind in kinds_of(node.op)}
    _refuse(model, rv, dist, kinds)
    transform = model.rvs_to_transforms.get(rv) if free else None
    bounds = [transform.backward(model.rvs_to_values[rv], *rv.owner.inputs)] if transform else []
    term = Term(rv.name, "observed", _parents(model, [*rv.owner.inputs, *bounds]))
    term = replace(term, mixture=bool(kinds & _MIXTURES))
    if any(has_users_logp(node.op) or _is_foreign(node.op) for node in nodes):
        term = replace(term, unchecked="it has a logp of its own")
    elif kinds & _UNNORMALISED or (kinds & _IMPROPER and not free):
        term = replace(term, unchecked="PyMC does not normalise its density")
    elif kinds & _LKJ:
        why = "the installed PyMC's LKJ density lacks its right constant"
        log_mass = lkj_log_mass(graphs, rv) if free else None
        term = replace(term, log_mass=log_mass or 0.0, why=why)
        if log_mass is None:
            term = replace(term, unchecked="its LKJ density may not integrate to 1")
    if not free:
        # PyMC 5 gives censored counts the type of their bounds.
        uncut = dist.owner.inputs[0] if "CensoredRV" in kinds_of(dist.owner.op) else rv
        term = replace(term, discrete=not _is_real(uncut), censored="CensoredRV" in kinds)
        return replace(term, tied=_on_a_surface(dist))

    if _is_real(rv) and (kinds & _ATOMS or _flattens_a_draw(model, dist)):
        found.atoms.append(rv.name)
    if _steps(transform) and _steps(transform)[-1].name == "circular":
        found.angles += np.r_[graphs.flat.columns[rv]].tolist()
    sibling = model.named_vars.get(rv.name.removesuffix("_unobserved") + "_observed")
    imputed = rv.name.endswith("_unobserved") and sibling in model.observed_RVs
    term = replace(term, kind="imputed" if imputed else "parameter")
    term = replace(term, improper=bool(kinds & _IMPROPER))
    return term if imputed else _with_transform(graphs, rv, dist, term)


def _distribution(model: pm.Model, rv: Any) -> Any:
    """The variable as an ordinary one, if it has named dimensions."""
    if hasattr(rv.type, "dims"):
        others = {other: other.type() for other in model.basic_RVs if other is not rv}
        rv = plain(clone_replace(rv, others))
        while not any(isinstance(each.type, RandomType) for each in rv.owner.outputs):
            rv = rv.owner.inputs[0]
    return rv


def _parents(model: pm.Model, expressions: list[Any]) -> frozenset[str]:
    reached = set(ancestors(expressions, blockers=model.basic_RVs))
    return frozenset(rv.name for rv in model.free_RVs if rv in reached)


def _own_nodes(model: pm.Model, outputs: list[Any], *, inner: bool = True) -> Iterator[Any]:
    """The nodes behind ``outputs``, components included, short of other model variables."""
    others = set(model.basic_RVs) - set(outputs)
    for variable in ancestors(outputs, blockers=others):
        if variable.owner and variable not in others:
            yield variable.owner
            if inner and isinstance(variable.owner.op, HasInnerGraph):
                yield from _own_nodes(model, list(variable.owner.op.inner_outputs))


def _is_foreign(op: Any) -> bool:
    """A distribution class from outside, whose density nobody here has checked."""
    random = kinds_of(op) & {"RandomVariable", "SymbolicRandomVariable"}
    return bool(random) and type(op).__module__.partition(".")[0] not in _TRUSTED


def _flattens_a_draw(model: pm.Model, output: Any, drawn: frozenset[Any] = frozenset()) -> bool:
    """Whether the user's own graph can turn a continuous draw into a constant."""
    others = set(model.basic_RVs) - {output}
    random = set(drawn)
    for node in io_toposort(others, [output]):
        varies = [each in random for each in node.inputs]
        op, kinds = node.op, kinds_of(getattr(node.op, "scalar_op", node.op))
        floats = [v for v, each in zip(varies, node.inputs, strict=True) if _is_real(each)]
        if any(floats) and kinds & _FLATTENING:
            return True
        if (
            kinds & _CHOOSING
            and any(varies)
            and not all(varies[kinds.isdisjoint({"MakeVector"}) :])
        ):
            return True
        if kinds & {"CustomSymbolicDistRV", "Scan"}:
            given = frozenset(compress(op.inner_inputs, varies)) if "Scan" not in kinds else drawn
            if any(_flattens_a_draw(model, each, given) for each in op.inner_outputs):
                return True
        if any(varies) or any(isinstance(each.type, RandomType) for each in node.inputs):
            random.update(each for each in node.outputs if not kinds & {"Shape", "Shape_i"})
    return False


def _is_real(variable: Any) -> bool:
    return getattr(variable, "dtype", "").startswith("float")


def _refuse(model: pm.Model, rv: Any, dist: Any, kinds: set[str]) -> None:
    if kinds & _MINIBATCH:
        raise InputError(
            f"{rv.name!r} uses a minibatch or total_size, which is not the data's likelihood: "
            "build the model on the full data, without either"
        )
    if "SimulatorRV" in kinds:
        raise InputError(f"{rv.name!r} is a Simulator, which has no likelihood to integrate")
    if "PartialObservedRV" in kinds_of(dist.owner.op) and _on_a_surface(dist.owner.inputs[0]):
        raise InputError(
            f"{rv.name!r} is part of a vector whose entries are tied by a constraint, so the "
            "missing ones have no density: fill them in from the constraint, or merge them into one"
        )
    if rv in model.free_RVs and model.rvs_to_transforms[rv] is None and _on_a_surface(dist):
        raise InputError(f"{rv.name!r} lies on a constrained surface and needs its transform")


def _on_a_surface(dist: Any) -> bool:
    default = default_transform(dist)
    return default is not None and default.name not in _ELEMENTWISE and dist.owner.op.ndim_supp > 0


def _steps(transform: Any) -> list[Any]:
    if isinstance(transform, ChainedTransform):
        return [step for each in transform.transform_list for step in _steps(each)]
    return [] if transform is None else [transform]


def _with_transform(graphs: TermGraphs, rv: Any, dist: Any, term: Term) -> Term:
    steps = _steps(graphs.flat.model.rvs_to_transforms[rv])
    if _keeps_the_support(rv, dist, steps):
        return term
    unchecked = term.unchecked or "its transform may cut off part of its prior"
    # What a discrete parent does to the ordering's mass cannot be seen by moving it a little.
    smooth = all(_is_real(graphs.flat.model[name]) for name in term.parents)
    if isinstance(steps[-1], transforms.Ordered) and smooth:
        before = steps[:-1] + [transforms.log] * getattr(steps[-1], "positive", False)
        unordered = graphs.part_under(
            rv, transforms.Chain(before) if before[1:] else next(iter(before), None)
        )
        *batch, count = graphs.flat.unconstrained_shapes[rv]
        if _exchangeable(graphs.flat, rv, unordered):
            return replace(
                term,
                log_mass=-math.prod(batch) * math.lgamma(count + 1),
                why=f"ordering keeps 1/{count}! of its prior, now renormalised",
                unchecked=term.unchecked if _keeps_the_support(rv, dist, before) else unchecked,
                cut=True,
                simpler=unordered,
            )
    return replace(term, unchecked=unchecked, cut=True, log_mass=0.0)


def _keeps_the_support(rv: Any, dist: Any, steps: list[Any]) -> bool:
    """Whether these steps are no transform at all, or the distribution's default one."""
    if not steps:
        return True
    defaults = _steps(default_transform(dist))
    if rv is not dist:  # named dimensions have their own classes of transform
        return [step.name for step in steps] == [d.name for d in defaults if d.name != "interval"]
    value = rv.type()
    return len(steps) == len(defaults) and all(
        ours is theirs
        or (
            type(ours) is type(theirs)
            and (
                ours.name not in ("interval", "zerosum")
                or equal_computations(
                    *([each.backward(value, *rv.owner.inputs)] for each in (ours, theirs))
                )
            )
        )
        for ours, theirs in zip(steps, defaults, strict=True)
    )


def _exchangeable(flat: FlatModel, rv: Any, part: Part) -> bool:
    """Whether shuffling each row along its last axis leaves the term as it is."""
    rng, start, columns = np.random.default_rng(0), flat.initial_point, flat.columns[rv]
    spreads = np.geomspace(0.03, 30, 48)[:, None]
    points = start + spreads * rng.normal(size=(len(spreads), len(start)))
    shuffled = points.copy()
    rows = rng.permuted(points[:, columns].reshape(-1, *flat.unconstrained_shapes[rv]), axis=-1)
    shuffled[:, columns] = rows.reshape(len(points), -1)
    before, after = part.log_density(points), part.log_density(shuffled)
    same = np.isclose(before, after, rtol=1e-13, atol=1e-13, equal_nan=True)
    return bool(same.all() and np.isfinite(before).sum() > 16)
