"""Images and their masks, paired by name and never by order."""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path

from endolens.core.frames import NORMAL
from endolens.datasets.dataset import Dataset
from endolens.datasets.names import patient_named, split_named
from endolens.datasets.samples import Sample
from endolens.datasets.tree import Tree

_MASK = r"masks?|gts?|ground[ _-]?truths?|segs?|segmentation(?:s|class)?|labels?|annotations?"
_IMAGE = r"images?|imgs?|originals?|frames?|jpegimages"
_MASK_WORD = re.compile(rf"(?:^|[ _.-])(?:{_MASK})(?:$|[ _.-]|(?=\d))", re.I)
_IMAGE_WORD = re.compile(rf"(?:^|[ _.-])(?:{_IMAGE})(?:$|[ _.-]|(?=\d))", re.I)

Place = tuple[tuple[str, ...], tuple[str, ...]]
"""The folders above a folder of images or masks, and those inside it."""


def holds_masks(folders: tuple[str, ...]) -> bool:
    role = _role(folders)
    return role is not None and role[0] is _MASK_WORD


def read_masks(tree: Tree) -> Dataset | None:
    images, masks = _in_folders(tree)
    if not images or not masks:
        images, masks = _side_by_side(tree)
        if not masks:
            return None
    dataset = Dataset(forms={tree.root: "images and masks"})
    claims: dict[tuple[Place, str], list[Path]] = defaultdict(list)
    stems: dict[tuple[Place, str], list[Path]] = defaultdict(list)
    for image, place in images.items():
        stems[place, image.stem.lower()].append(image)
    bare = {(place, _IMAGE_WORD.sub("", stem)): (place, stem) for place, stem in stems}
    for mask, place in masks.items():
        own, stripped = (place, mask.stem.lower()), (place, _without_affix(mask.stem))
        key = own if own in stems else stripped if stripped in stems else bare.get(stripped)
        if key:
            claims[key].append(mask)
        else:
            dataset.warn("mask without image", f"{mask} belongs to no image, and is left out.")

    for key, rivals in stems.items():
        sample = _placed(tree, rivals[0], key[0])
        if len(rivals) > 1:
            names = " and ".join(map(str, rivals))
            dataset.fault("name conflict", f"{names} would share one mask. Rename or remove one.")
        elif len(claims[key]) > 1:
            names = " and ".join(map(str, claims[key]))
            dataset.fault("name conflict", f"{sample.image} has several masks: {names}. Keep one.")
        elif claims[key] or sample.label == NORMAL:
            dataset.samples.append(replace(sample, mask=next(iter(claims[key]), None)))
        else:
            dataset.fault(
                "no mask",
                f"{sample.image} has no mask. Add one, all black if there is no lesion, "
                "or move the image to a folder named 'normal'.",
            )
    if others := [path for path in tree.images if path not in images and path not in masks]:
        dataset.warn(
            "left out", f"{len(others):,} files, such as {others[0]}, are outside the image folder."
        )
    return dataset


def _without_affix(stem: str) -> str:
    return re.sub(r"^p(?=\d)|\.(jpe?g|png|tiff?|bmp)$", "", _MASK_WORD.sub("", stem.lower()))


def _placed(tree: Tree, image: Path, place: Place) -> Sample:
    above, inside = place
    folders = [name for name in above + inside if not split_named(name)]
    normal = any(name.lower() == NORMAL for name in folders)
    group = patient_named(folders)
    centre = [name for name in above if name in folders and name != group]
    inner = [name for name in inside if name in folders and name.lower() not in (NORMAL, "polyp")]
    return Sample(
        image,
        label=tree.classes(NORMAL) if normal else None,
        group=group or "/".join(inner) or None,
        source="-".join([tree.root.name, *(n for n in centre if n.lower() != NORMAL)]),
        split=split_named(*above, *inside, tree.root.name),
    )


def _in_folders(tree: Tree) -> tuple[dict[Path, Place], dict[Path, Place]]:
    """The images and masks of every pair of folders such as `images` and `masks`."""
    layout = {path: tree.folders(path) for path in tree.images}
    folders = set(layout.values())
    roles = {f: role for f in folders if (role := _role(f))}
    mask_places = {f: place for f, (word, place) in roles.items() if word is _MASK_WORD}
    image_places = {f: place for f, (word, place) in roles.items() if word is _IMAGE_WORD}
    # Where no folder says that it holds the images, they are whatever lies beside the masks.
    unmatched = {p[0] for p in mask_places.values()} - {p[0] for p in image_places.values()}
    for f in folders - roles.keys():
        if NORMAL in map(str.lower, f):
            image_places[f] = (f, ())
        for above in unmatched:
            if f[: len(above)] == above:
                image_places.setdefault(f, (above, f[len(above) + 1 :]))
    return (
        {path: image_places[f] for path, f in layout.items() if f in image_places},
        {path: mask_places[f] for path, f in layout.items() if f in mask_places},
    )


def _role(folders: tuple[str, ...]) -> tuple[re.Pattern[str], Place] | None:
    """What the innermost telling name says, so that `Kvasir-SEG/images` holds images."""
    for index, word in product(reversed(range(len(folders))), (_MASK_WORD, _IMAGE_WORD)):
        if word.search(folders[index]):
            rest = word.sub("", folders[index])  # `train` in `train_masks`
            above = folders[:index] + ((rest,) if rest and rest not in folders[:index] else ())
            return word, (above, folders[index + 1 :])
    return None


def _side_by_side(tree: Tree) -> tuple[dict[Path, Place], dict[Path, Place]]:
    """Masks such as `7_mask.png` or `p7.tif` in the folder of their images."""
    marked = {path for path in tree.images if _without_affix(path.stem) != path.stem.lower()}
    images = [path for path in tree.images if path not in marked]
    if not marked:
        return {}, {}
    stems = {(path.parent, _IMAGE_WORD.sub("", path.stem.lower())) for path in images}
    if 2 * sum((p.parent, _without_affix(p.stem)) in stems for p in marked) <= len(marked):
        return {}, {}
    return (
        {path: (tree.folders(path), ()) for path in images},
        {path: (tree.folders(path), ()) for path in tree.images if path in marked},
    )
