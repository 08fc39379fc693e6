"""Small data sets, written as users' tools write them."""

import cv2
import numpy as np
from PIL import Image

SIZE_HW = (60, 100)


def tissue(seed, size_hw=SIZE_HW):
    """Pink folds inside a round black border, with a caption that every frame shares."""
    height, width = size_hw
    coarse = np.random.default_rng(seed).normal(0, 1, (20, 20))
    folds = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
    return framed(np.array([190, 110, 100]) + 18 * folds[..., None])


def framed(values):
    height, width = values.shape[:2]
    y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    rgb = (values.clip(0, 255) * (x * x + y * y < 1.3)[..., None]).astype(np.uint8)
    cv2.putText(rgb, "ID 0", (width // 5, height // 4), 0, height / 250, (255, 255, 255))
    return rgb


def block(box_xyxy=(10, 20, 40, 50), size_hw=SIZE_HW):
    left, top, right, bottom = box_xyxy
    mask = np.zeros(size_hw, bool)
    mask[top:bottom, left:right] = True
    return mask


def save(path, content, **options):
    """Write text, a mask or a picture, making its folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, encoding="utf-8")
    else:
        pixels = content.astype(np.uint8) * 255 if content.dtype == bool else content
        Image.fromarray(pixels).save(path, **options)
    return path


def save_images(folder, *names):
    """A different picture under each name."""
    return [save(folder / name, tissue([*str(name).encode()])) for name in names]
