"""The largest inputs that are read. Both limits are far above any endoscope's output."""

from endolens.core.errors import MediaError
from endolens.core.frames import Size

MAX_PIXELS = 64_000_000  # 8K video has 33 million
MAX_FRAMES = 5_000_000  # 23 hours at 60 frames a second


def check_size(source: object, size_hw: Size) -> None:
    """Refuse a picture that is too large, before it is decoded."""
    if size_hw[0] * size_hw[1] > MAX_PIXELS:
        raise too_large(source)


def too_large(source: object) -> MediaError:
    return MediaError(
        f"{source} has more than the limit of {MAX_PIXELS:,} pixels. Make it smaller."
    )


def check_count(source: object, frames: int) -> None:
    """Refuse a study that is too long."""
    if frames > MAX_FRAMES:
        raise MediaError(
            f"{source} has more than the limit of {MAX_FRAMES:,} frames. Divide it into parts."
        )
