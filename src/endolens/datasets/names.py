"""What the names of classes, splits and folders mean."""

import re
import sys
from collections.abc import Iterable, Mapping

from endolens.core.frames import NORMAL
from endolens.datasets.samples import Split, clean_label

_SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SPLIT = re.compile(rf"(?:obj_)?({'|'.join(_SPLITS)})[ _-]?(?:20\d\d|set|data|dataset)?")
_PATIENT = re.compile(
    r"(patient|pat|case|subject|exam|video|seq|sequence)"
    r"(?![ _-]+(data|dataset|files|folders|frames|images|studies)$)[ _-]*[^a-z]"
    r"|pt?[ _-]?\d\d",  # two digits, since P0, P1 and P2 are classes of capsule lesion
    re.I,
)

BOTH = " + "
"""What stands between the classes of an image that shows several."""


def split_named(*names: str) -> Split | None:
    """The split that the first such name stands for: `Validation`, `train2017`, `TestDataset`."""
    for name in names:
        if match := _SPLIT.fullmatch(name.lower()):
            return _SPLITS[match[1]]
    return None


def patient_named(names: Iterable[str]) -> str | None:
    """The first name that is plainly a patient's or a video's, such as `case_17`."""
    return next(filter(_PATIENT.match, names), None)


class Classes:
    """Tidies and renames classes, so that `Polyp ` is `polyp`, and remembers those that it met."""

    def __init__(self, rename: Mapping[str, str] | None = None) -> None:
        self._rename = {
            clean_label(old) or "": clean_label(new) or old for old, new in (rename or {}).items()
        }
        self.met: set[str] = set()

    def __call__(self, *names: str) -> str | None:
        """The label of an image that shows these classes."""
        parts = {
            part for name in filter(None, map(clean_label, names)) for part in name.split(BOTH)
        }
        whole = BOTH.join(sorted(parts))
        self.met |= {whole, *parts} - {""}
        if whole in self._rename:
            return self._rename[whole]
        classes = {self._rename.get(name, name) for name in parts}
        return sys.intern(BOTH.join(sorted(classes - {NORMAL} or classes))) or None

    @property
    def unmet(self) -> list[str]:
        """The classes that were to be renamed, but that the data does not have."""
        return sorted(self._rename.keys() - self.met)
