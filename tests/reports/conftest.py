import pytest
from support.reviewing import two_lesions, write_video
from support.toy_models import toy_segmenter

import endolens

# The rate halves after frame 30.
TIMES_MS = [index * 100 + max(0, index - 30) * 100 for index in range(60)]


@pytest.fixture(scope="session")
def blue_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "blue"
    return toy_segmenter(
        folder, 160, summary="Finds what is blue.", limits=("Misses what is red.",)
    )


@pytest.fixture(scope="session")
def colon_video(tmp_path_factory):
    path = tmp_path_factory.mktemp("PATIENT-FOLDER") / "colon [1] #%结肠.mp4"
    return write_video(path, two_lesions(), TIMES_MS, title="PATIENT-TAG")


@pytest.fixture(scope="session")
def colon(colon_video, blue_model, tmp_path_factory):
    """A scan with two findings. Tests must not change its folder."""
    return endolens.scan(colon_video, tmp_path_factory.mktemp("cases"), model=blue_model)
