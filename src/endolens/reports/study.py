"""A study's page, with its tables and plots."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np

from endolens.core.files import write_text
from endolens.reports.pages import write_page
from endolens.reports.plots import figure
from endolens.reports.tables import Table, write_tables

Points = Mapping[str, Sequence[float]]
"""For each model, a value for each seed."""

Curves = Mapping[str, Sequence[Sequence[float]]]
"""For each model and seed, a value for each epoch."""


@dataclass(frozen=True)
class Section:
    """All that is shown for one data set. Plots are keyed by their titles."""

    name: str
    tables: dict[str, Table]
    points: Mapping[str, Points]
    curves: Mapping[str, Curves]


def write_study(
    out: Path, title: str, sections: Sequence[Section], overview: Table | None, failures: list[str]
) -> Path:
    """Write each section's files into its folder, and return the page's path."""
    # Fewer models give fewer tables, and an earlier one must not be taken for this study's.
    listing = out / ".tables"
    for name in listing.read_text(encoding="utf-8").split() if listing.exists() else ():
        for suffix in ("md", "tex", "csv"):
            (out / f"{name}.{suffix}").unlink(missing_ok=True)
    tables = {
        f"{part.name}/{name}": each for part in sections for name, each in part.tables.items()
    }
    tables |= {"overview": overview} if overview else {}
    write_text(listing, "\n".join(tables))
    write_tables(out, tables)
    plots = {section.name: _draw(out / section.name, section) for section in sections}
    values = {"sections": sections, "overview": overview, "plots": plots, "failures": failures}
    write_page(out / "study.html", "study.html", title=title, **values)
    return out / "study.html"


def _draw(folder: Path, section: Section) -> dict[str, str]:
    """Returns each plot's file name by its title."""
    names = {
        title: "_".join(re.findall(r"\w+", title.lower())) + ".svg"
        for title in (
            *(title for title, points in section.points.items() if any(points.values())),
            *(title for title, curves in section.curves.items() if any(chain(*curves.values()))),
        )
    }
    for title, name in names.items():
        if title in section.points:
            _plot_points(folder / name, title, section.points[title])
        else:
            _plot_curves(folder / name, title, section.curves[title])
    return names


def _plot_points(path: Path, title: str, points: Points) -> None:
    with figure(path, (5.4, 1 + 0.3 * len(points))) as axes:
        for row, values in enumerate(points.values()):
            if values:
                deviation = np.std(values, ddof=1) if len(values) > 1 else None
                axes.errorbar(np.mean(values), row, xerr=deviation, fmt="o", color="C0", capsize=3)
                axes.plot(values, [row] * len(values), "|", color="0.45")
        axes.set_yticks(range(len(points)), list(points))
        axes.set(xlabel=f"{title}: mean, SD and seeds", ylim=(len(points) - 0.5, -0.5))


def _plot_curves(path: Path, title: str, curves: Curves) -> None:
    """Each point is the mean of the seeds that had not stopped by then."""
    with figure(path, (5.4, 3.2)) as axes:
        lines = {}
        for name, seeds in curves.items():
            if means := [np.nanmean(epoch) for epoch in zip_longest(*seeds, fillvalue=np.nan)]:
                [lines[name]] = axes.plot(range(1, len(means) + 1), means, ".-", markersize=3)
        axes.set(xlabel="Epoch", ylabel=title)
        axes.locator_params("x", integer=True)
        axes.legend(lines.values(), lines, loc="center left", bbox_to_anchor=(1, 0.5))
