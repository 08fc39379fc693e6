"""Does a capsule model read the border? Give each frame a border from the other class.

python benchmarks/borders.py MODEL MANIFEST [--split val]
"""

import argparse

import cv2
import numpy as np
from sklearn.metrics import roc_auc_score

import endolens
from endolens.datasets.load import load_dataset
from endolens.datasets.samples import load_image
from endolens.media.pictures import resize
from endolens.training.geometry import hide_border


def border_of(rgb):
    """All that lies outside the convex hull of the lit pixels."""
    lit = cv2.morphologyEx((rgb.max(axis=2) > 20).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3)))
    inside = cv2.fillConvexPoly(np.zeros_like(lit), cv2.convexHull(cv2.findNonZero(lit)), 1)
    y, x = np.indices(lit.shape) / len(lit) - 0.5
    return (inside == 0) & (np.hypot(x, y) > 0.47)  # a dark lumen at the edge is no border


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("manifest")
    parser.add_argument("--split", default="test")
    settings = parser.parse_args()
    model = endolens.load(settings.model)
    samples = [s for s in load_dataset(settings.manifest).samples if s.split == settings.split]
    frames = [resize(load_image(sample), (224, 224)) for sample in samples]
    lesion = np.array([sample.label != "normal" for sample in samples])
    rng = np.random.default_rng(0)
    donors = [frames[rng.choice(np.flatnonzero(lesion != own))] for own in lesion]

    def bordered(frame, donor):
        return np.where(border_of(donor)[..., None], donor, frame)

    versions = {
        "as recorded": frames,
        "the other class's border on top": map(bordered, frames, donors),
        "the other class's border instead": map(bordered, map(hide_border, frames), donors),
    }
    for name, pictures in versions.items():
        scores = np.array([model.predict(picture).score for picture in pictures])
        right = (scores >= model.threshold) == lesion
        print(
            f"{name}: accuracy {right.mean():.1%}, sensitivity {right[lesion].mean():.1%}, "
            f"specificity {right[~lesion].mean():.1%}, AUC {roc_auc_score(lesion, scores):.4f}"
        )


if __name__ == "__main__":
    main()
