"""The one reader and the one writer of image files."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from endolens.core.errors import MediaError
from endolens.core.files import replacing
from endolens.core.frames import Pixels
from endolens.media.limits import check_size, too_large

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp"}
)
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

# Our own limit is lower than Pillow's, and refuses such a picture with a message.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def read_image(path: Path) -> Pixels:
    """An image file's upright picture, in 8-bit RGB however it was saved."""
    image = open_image(Path(path))
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_to_bytes(np.asarray(image)))
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def open_image(path: Path) -> Image.Image:
    """An image file, decoded and upright, in the mode in which it was saved."""
    try:
        with path.open("rb") as file:
            try:
                image: Image.Image = Image.open(file, formats=_FORMATS)
            except UnidentifiedImageError:
                file.seek(0)
                return _open_other(path, file.read(132))
            check_size(path, (image.height, image.width))
            if _has_more_frames(image):
                raise MediaError(f"{path} holds several pictures. Save each in a file of its own.")
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return image
    except MediaError:
        raise
    except Image.DecompressionBombError:
        raise too_large(path) from None
    except Exception as error:  # decoders raise errors of many types on damaged files
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise MediaError(f"{path} cannot be read: {cause}.") from error


def write_image(path: Path, pixels: NDArray[np.uint8]) -> None:
    """Save an RGB or grey picture atomically, in the format that the suffix names."""
    with replacing(Path(path)) as partial:
        Image.fromarray(pixels).save(partial, quality=90, compress_level=1)


def _has_more_frames(image: Image.Image) -> bool:
    """A camera's preview and a TIFF's thumbnail do not count."""
    if image.format == "MPO" or not getattr(image, "is_animated", False):
        return False
    size = image.size
    image.seek(1)
    is_alike = image.size == size
    image.seek(0)
    return is_alike


def is_dicom(head: bytes) -> bool:
    """Whether a file that begins with these bytes is DICOM, whatever its name."""
    return head[128:132] == b"DICM"


def _open_other(path: Path, head: bytes) -> Image.Image:
    if is_dicom(head):
        from endolens.media.dicom import read_still

        return Image.fromarray(read_still(path))
    if not head.startswith(_TIFF_SIGNATURES):
        raise MediaError(f"{path} is not a JPEG, PNG, TIFF, BMP, WebP or DICOM picture.")
    # Pillow refuses some real TIFFs, such as colour ones that are tagged as grey.
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        check_size(path, (page.imagelength, page.imagewidth))
        samples = page.asarray()
        if page.axes == "SYX":
            samples = np.moveaxis(samples, 0, -1)
    return Image.fromarray(_to_bytes(samples))


def _to_bytes(samples: NDArray[Any]) -> NDArray[np.uint8]:
    """Scale deep samples to 8 bits. Cameras often keep 10 or 12 bits in a 16-bit file."""
    if samples.dtype == np.uint8:
        return samples
    peak = samples.max()
    white = next((white for white in (1, 255, 1023, 4095) if peak <= white), 65535)
    return np.asarray(np.clip(samples * (255 / white) + 0.5, 0, 255), np.uint8)
