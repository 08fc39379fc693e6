"""A training run's learning curves."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from endolens.reports.plots import figure


def write_curves(path: Path, history: Sequence[Mapping[str, float]]) -> None:
    epochs = [row["epoch"] for row in history]
    with figure(path, (6.4, 4)) as axes:
        for name in history[-1]:
            if name not in ("epoch", "seconds"):
                axes.plot(
                    epochs, [row[name] for row in history], ".-", label=name.replace("_", " ")
                )
        axes.set(xlabel="Epoch", ylim=(0, None))
        axes.legend()
