"""A folder for each class, or just a folder of images."""

from collections import Counter
from dataclasses import replace

from endolens.core.frames import NORMAL
from endolens.datasets.dataset import Dataset
from endolens.datasets.names import patient_named, split_named
from endolens.datasets.tree import Tree

_WRAPPERS = ("images", "image", "imgs", "frames", "data")


def read_classes(tree: Tree) -> Dataset | None:
    if not tree.images:
        return None
    layout = {path: tree.folders(path) for path in tree.images}
    meanings = _meanings(set(layout.values()))
    labelled = any(label for label, _ in meanings.values())
    dataset = Dataset()
    for path, folders in layout.items():
        label, group = meanings[folders]
        if labelled and not label:
            dataset.fault("no class", f"{path} is in no class's folder. Move it into one.")
        else:
            sample = tree.sample(path)
            dataset.samples.append(replace(sample, label=tree.classes(label), group=group))
    if not labelled:
        stems = Counter(path.with_suffix("") for path in tree.images)
        for stem in (stem for stem, count in stems.items() if count > 1):
            dataset.fault(
                "name conflict",
                f"Several files are named {stem}. If one is a mask, move it to a folder 'masks'.",
            )
    form = "class folders" if labelled else "images without annotations"
    grouped = any(group for _, group in meanings.values())
    dataset.forms[tree.root] = form + (", with a folder for each patient" if grouped else "")
    return dataset


def _meanings(folders: set[tuple[str, ...]]) -> dict[tuple[str, ...], tuple[str, str | None]]:
    """The class and the patient that each chain of folders stands for."""
    chains = {
        f: [n for n in f if not split_named(n) and n.lower() not in _WRAPPERS] for f in folders
    }
    # An archive unpacked into a folder of its own name adds a level that says nothing.
    while len({c[0] for c in chains.values() if c}) == 1 and min(map(len, chains.values())) > 1:
        chains = {f: chain[1:] for f, chain in chains.items()}
    outer = {chain[0].lower() for chain in chains.values() if chain}
    inner = {chain[-1].lower() for chain in chains.values() if len(chain) > 1}
    # The classes are the level that has `normal`, or else the level with fewer names.
    class_last = NORMAL not in outer and (NORMAL in inner or 0 < len(inner) < len(outer))
    meanings: dict[tuple[str, ...], tuple[str, str | None]] = {}
    for f, chain in chains.items():
        if patient := patient_named(chain):
            rest = [name for name in chain if name != patient]
            meanings[f] = (rest[-1 if class_last else 0] if rest else "", patient)
        else:
            label, *others = (chain[::-1] if class_last else chain) or [""]
            meanings[f] = (label, (others[-1] if class_last else others[0]) if others else None)
    return meanings
