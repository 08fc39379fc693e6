"""Errors whose message names the file, the cause and the remedy."""

from importlib.util import find_spec


class EndolensError(Exception):
    """The work failed."""

    exit_code = 1


class InputError(EndolensError):
    """Wrong use, or an input that cannot be used."""

    exit_code = 2


class MediaError(InputError):
    """A picture or video that cannot be read."""


class DatasetError(InputError):
    """A data set that cannot be used as it is."""


class ModelError(InputError):
    """A model that cannot be found, opened or used for this job."""


_EXTRAS = {
    "evaluate": ("scipy", "sklearn", "statsmodels", "matplotlib", "pycocotools"),
    "train": ("torch", "torchvision", "timm", "accelerate", "sklearn", "matplotlib"),
    "gpu": ("torch", "torchvision", "timm", "safetensors"),
    "int8": ("nncf",),
    "dicom": ("highdicom",),
    "cluster": ("distributed",),
}


def require_extra(extra: str, needed_by: str = "This") -> None:
    """Raise an error that gives the install line, unless the extra's libraries are present."""
    if not all(map(find_spec, _EXTRAS[extra])):
        raise InputError(
            f"{needed_by} needs the '{extra}' extra. In the endolens folder, run: "
            f'pip install ".[{extra}]"'
        )
