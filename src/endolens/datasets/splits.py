"""Dividing samples so that no patient and no picture is on two sides."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from endolens.core.errors import DatasetError, InputError
from endolens.core.progress import Progress, silent
from endolens.datasets.duplicates import find_copies, read_thumbnails
from endolens.datasets.samples import SPLITS, Sample, Split, class_of, group_key, stored_mask
from endolens.datasets.unions import Unions

Unit = list[int]
"""The positions of samples that must stay together."""

Strata = tuple[tuple[str, str], ...]
"""A sample's class and source, each under the name of its column."""


def split_samples(
    samples: Sequence[Sample],
    ratios: Mapping[str, float],
    seed: int,
    *,
    progress: Progress = silent,
) -> list[Sample]:
    """The samples in their order, each given a split, with classes and sources in proportion.

    Every split with a ratio above 0 gets something; with too few patients for that, it is an error.
    """
    if not set(ratios) <= set(SPLITS):
        raise InputError(f"The splits are train, val and test, not {', '.join(ratios)}.")
    if not all(0 <= ratio < math.inf for ratio in ratios.values()) or not any(ratios.values()):
        raise InputError("Ratios must be 0 or more, and not all 0.")
    names = [cast(Split, name) for name in ratios if ratios[name]]
    units = find_units(samples, progress)
    parts = _apportion(_strata(samples), units, [ratios[name] for name in names], seed)
    return _assign(samples, dict(zip(names, parts, strict=True)))


def k_folds(
    samples: Sequence[Sample], count: int, val: float, seed: int, *, progress: Progress = silent
) -> list[list[Sample]]:
    """Each sample is tested in one fold. A share `val` of each fold's other samples validates."""
    if count < 2:
        raise InputError("Cross-validation needs at least 2 folds.")
    strata = _strata(samples)
    parts = _apportion(strata, find_units(samples, progress), [1.0] * count, seed)
    folds = []
    for test in parts:
        rest = [unit for part in parts if part is not test for unit in part]
        folds.append(_assign(samples, _around(strata, test, rest, val, seed)))
    return folds


def leave_one_out(
    samples: Sequence[Sample], column: str, val: float, seed: int, *, progress: Progress = silent
) -> dict[str, list[Sample]]:
    """One fold for each value of a column, such as `source`, which tests on that value alone.

    A fold leaves out other centres' samples that share a patient or picture with its test rows.
    """
    centres = [_centre(sample, column) for sample in samples]
    if len(set(centres)) < 2:
        raise DatasetError(f"Every image has the same '{column}', so none can be left out.")
    units, strata = find_units(samples, progress), _strata(samples)
    folds = {}
    for centre in dict.fromkeys(centres):
        test = [index for index, own in enumerate(centres) if own == centre]
        rest = [unit for unit in units if all(centres[index] != centre for index in unit)]
        folds[centre] = _assign(samples, _around(strata, [test], rest, val, seed))
    return folds


def find_units(samples: Sequence[Sample], progress: Progress = silent) -> list[Unit]:
    """Patients, joined where they share a picture. An image without a group is its own patient."""
    unions = Unions(len(samples))
    firsts: dict[str, int] = {}
    for index, sample in enumerate(samples):
        if key := group_key(sample):
            unions.join(firsts.setdefault(key, index), index)
    for copies in find_copies(samples, read_thumbnails(samples, progress)):
        for match in copies.matches:
            unions.join(match.first, match.second)
    return unions.sets()


def _centre(sample: Sample, column: str) -> str:
    cells = {"source": sample.source, "group": sample.group, **sample.extra}
    value = {name.lower(): cell for name, cell in cells.items()}.get(column.lower())
    if not value:
        raise DatasetError(f"{sample.image} has no '{column}'. The columns: {', '.join(cells)}.")
    return " ".join(value.lower().split())


def _around(
    strata: list[Strata], test: list[Unit], rest: list[Unit], val: float, seed: int
) -> dict[Split, list[Unit]]:
    if not 0 <= val < 1:
        raise InputError("The validation share must be at least 0 and under 1.")
    parts = _apportion(strata, rest, [1 - val, val] if val else [1.0], seed)
    return {**dict(zip(SPLITS, parts, strict=False)), "test": test}


def _assign(samples: Sequence[Sample], parts: Mapping[Split, list[Unit]]) -> list[Sample]:
    names = {index: name for name, units in parts.items() for unit in units for index in unit}
    return [replace(samples[index], split=names[index]) for index in sorted(names)]


def _apportion(
    strata: list[Strata], units: list[Unit], ratios: list[float], seed: int
) -> list[list[Unit]]:
    """Deal the units so as to minimise each stratum's chi-square distance from the ratios."""
    if len(units) < len(ratios):
        raise DatasetError(
            f"{len(ratios)} parts need at least {len(ratios)} patients or videos that share no "
            f"picture, and the data has {len(units)}. Add patients, or ask for fewer parts."
        )
    loads = [Counter(key for index in unit for key in strata[index]) for unit in units]
    totals = Counter(key for unit in units for index in unit for key in strata[index])
    held = {stratum: [0] * len(ratios) for stratum in totals}
    weights = {key: (1 if key[0] == "label" else 0.25) / n**2 for key, n in totals.items()}

    def cost(load: dict[tuple[str, str], int], part: int) -> float:
        growth = sum(weights[key] * n * (2 * held[key][part] + n) for key, n in load.items())
        return growth / ratios[part]

    # Large patients first, while there is room to make up for them; the jitter lets seeds differ.
    jitter = np.random.default_rng(abs(seed)).lognormal(0, 0.5, len(units))
    order = np.argsort(-jitter * [len(unit) for unit in units]).tolist()
    places: dict[int, int] = {}
    for _ in range(3):
        for unit in order:
            if unit in places:
                for key, n in loads[unit].items():
                    held[key][places[unit]] -= n
            costs = [cost(loads[unit], part) for part in range(len(ratios))]
            places[unit] = costs.index(min(costs))
            for key, n in loads[unit].items():
                held[key][places[unit]] += n

    parts = [[units[u] for u in order if places[u] == part] for part in range(len(ratios))]
    for part in parts:
        if not part:
            donor = max(parts, key=len)
            smallest = min(donor, key=len)
            donor.remove(smallest)
            part.append(smallest)
    return parts


def _strata(samples: Sequence[Sample]) -> list[Strata]:
    def kind(sample: Sample) -> str:
        mask = None if sample.label else stored_mask(sample)
        return class_of(sample, None if mask is None else bool(mask.any()))

    return [(("label", kind(sample)), ("source", sample.source)) for sample in samples]
