"""From trained weights to a model folder: calibration, thresholds, the card and the export."""

import shutil
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from scipy.special import logit, softmax
from torch import nn

from endolens.core.files import file_digest
from endolens.core.frames import NORMAL, Map, Mask, Pixels
from endolens.core.predictions import enlarge
from endolens.core.progress import Progress
from endolens.datasets.samples import load_image
from endolens.evaluation.calibration import (
    Floats,
    choose_threshold,
    fit_peaks,
    fit_temperature,
    operating_points,
)
from endolens.evaluation.crops import lesion_free_square
from endolens.evaluation.overlap import dice
from endolens.media.pictures import still
from endolens.runtime.card import WEIGHTS, Card, write_card
from endolens.runtime.graph import TorchBackend, load_graph, save_weights
from endolens.runtime.model import preprocess
from endolens.training.examples import example_of, read_truth
from endolens.training.plan import Plan
from endolens.training.rounding import round_for_bf16

_MASK_THRESHOLDS = (0.5, 0.4, 0.6, 0.3, 0.7)
_UNFITTED = "Its threshold was not fitted: the validation rows lacked lesions or normal frames."


def finish_model(
    network: nn.Module,
    plan: Plan,
    folder: Path,
    device: torch.device,
    export: bool,
    progress: Progress,
) -> None:
    """Everything is measured on the weights as stored. `folder` appears only when it is whole."""
    draft = folder.with_name(".model")
    shutil.rmtree(draft, ignore_errors=True)
    round_for_bf16(network.get_submodule("box_head") if plan.recipe.box_head_only else network)
    save_weights(network, draft)
    facts = {
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
        "fingerprint": file_digest(draft / WEIGHTS),
    }
    card = plan.card.model_copy(update=facts)
    write_card(draft, card)
    backend = TorchBackend(load_graph(draft, card).to(device))
    progress("Calibrating", 0, None)
    fit = _fit_segmenter if card.task == "segmentation" else _fit_classifier
    write_card(draft, card.model_copy(update=fit(backend, plan)))
    if export:
        from endolens.training.parity import export_checked

        export_checked(draft, plan.val or plan.train, progress)
    draft.rename(folder)


def _fit_segmenter(backend: TorchBackend, plan: Plan) -> dict[str, object]:
    """Each frame with a lesion also gives a lesion-free crop, since normal frames are few."""
    size = plan.recipe.size
    peaks, lesion, overlaps = [], [], []
    for sample in plan.val:
        frame = still(load_image(sample))
        mask = read_truth(sample, frame, "segmentation")
        example = example_of(frame, mask, "segmentation", size)
        truth, logits = example.truth > 127, _map(backend, example.view)
        peaks.append(logits.max())
        lesion.append(bool(truth.any()))
        if truth.any():
            overlaps.append([dice(logits > logit(cut), truth) for cut in _MASK_THRESHOLDS])
            if box := lesion_free_square(mask > 0, frame.field_xyxy):
                crop = preprocess(replace(frame, field_xyxy=box), size)
                peaks.append(_map(backend, crop).max())
                lesion.append(False)
    if len(set(lesion)) < 2:
        return _unfitted(plan.card)
    calibration = fit_peaks(np.array(peaks), np.array(lesion))
    scores = np.array([calibration.probability(float(peak)) for peak in peaks])
    mask_threshold = _MASK_THRESHOLDS[np.mean(overlaps, axis=0).argmax()]
    changes = {"calibration": calibration, "mask_threshold": mask_threshold}
    return changes | _thresholds(scores, np.array(lesion), plan)


def _map(backend: TorchBackend, view: Pixels) -> Map:
    return enlarge(backend.run(view)["logits"][0], view.shape[:2])


def _fit_classifier(backend: TorchBackend, plan: Plan) -> dict[str, object]:
    classes = plan.card.classes
    labels = np.array([classes.index(sample.label) for sample in plan.val])
    if len(set(labels)) < 2:
        return _unfitted(plan.card) if plan.card.knows_normal else {}
    views = (preprocess(still(load_image(sample)), plan.recipe.size) for sample in plan.val)
    logits = np.array([outputs["logits"] for outputs in backend.run_many(views)], np.float64)
    calibration = fit_temperature(logits, labels)
    if not plan.card.knows_normal:
        return {"calibration": calibration}
    lesion = labels != classes.index(NORMAL)
    scores = 1 - softmax(logits / calibration.temperature, axis=1)[:, classes.index(NORMAL)]
    fitted = _unfitted(plan.card) if lesion.all() else _thresholds(scores, lesion, plan)
    return {"calibration": calibration} | fitted


def _thresholds(scores: Floats, lesion: Mask, plan: Plan) -> dict[str, object]:
    points = operating_points(scores, lesion)
    threshold = choose_threshold(points, plan.recipe.sensitivity)
    flagged = scores >= threshold
    measured = {
        "lesion_frames": int(lesion.sum()),
        "sensitivity": round(fmean(flagged[lesion]), 4),
        "negatives": int((~lesion).sum()),
        "specificity": round(1 - fmean(flagged[~lesion]), 4),
    }
    return {
        "threshold": threshold,
        "operating_points": tuple(points),
        "limits": tuple(limit for limit in plan.card.limits if limit != _UNFITTED),
        "scores": {"validation": measured},
    }


def _unfitted(card: Card) -> dict[str, object]:
    return {"limits": tuple(dict.fromkeys([*card.limits, _UNFITTED]))}
