"""Put a trained model into the package, with the test scores that `endolens evaluate` measured.

python scripts/ship.py RUN/model EVALUATION
"""

import shutil
import sys
from pathlib import Path

from endolens.evaluation.results import read_metrics
from endolens.runtime.card import SHIPPED, read_card, write_card

KEPT = [
    "dice",
    "pranet_dice",
    "polyps_found",
    "crops_flagged",
    "auc",
    "sensitivity",
    "specificity",
    "box_iou",
    "ece",
]


def main(model: Path, evaluation: Path) -> None:
    card, metrics = read_card(model), read_metrics(evaluation)
    if metrics.fingerprint != card.fingerprint:
        raise SystemExit(f"{evaluation} scored other weights than {model}.")
    scores = {
        f"test on {source}": {
            name: round(figures[name].value, 4)
            for name in KEPT
            if name in figures and figures[name].value is not None
        }
        for source, figures in metrics.by_source.items()
    }
    name = card.name.removesuffix("-tuned")  # a model that started from a shipped one replaces it
    folder = shutil.copytree(model, SHIPPED / name, dirs_exist_ok=True)
    write_card(folder, card.model_copy(update={"name": name, "scores": card.scores | scores}))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
