"""A checker that disagrees with the toy segmenter, and lesions on which it does."""

from support.toy_models import toy_frame, toy_segmenter

from endolens.runtime.card import Calibration

PALE = (100, 110, 165)  # a logit of 2: a lesion to the toy segmenter, and none to the checker


def strict_checker(folder):
    """Its score is the logistic of the toy logit less 4: 0.94 on LESION, and 0.12 on PALE."""
    return toy_segmenter(folder, 128, calibration=Calibration(bias=-4))


def scene(*lesions, pale=()):
    rgb = toy_frame(*lesions)
    for left, top, right, bottom in pale:
        rgb[top:bottom, left:right] = PALE
    return rgb
