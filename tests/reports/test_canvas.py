import av
import cv2
import numpy as np
import pytest
from support.recordings import mucosa, write_video

from endolens.core.frames import Frame
from endolens.media.pictures import RgbPicture
from endolens.media.study import open_study
from endolens.reports.formats import drawing
from endolens.reports.formats.canvas import Canvas
from endolens.reports.formats.source import without_border

SIZE_HW, FIELD = (240, 320), (60, 0, 300, 240)


def screen():
    """A round field with a patch of dye, and text beside it and in its corner."""
    rgb = mucosa(SIZE_HW).copy()
    rgb[100:140, 160:200] = (30, 60, 200)
    rgb *= cv2.circle(np.zeros_like(rgb), (180, 120), 120, (1, 1, 1), -1)
    for place in (2, 100), (62, 14):
        cv2.putText(rgb, "ID 7", place, cv2.FONT_HERSHEY_PLAIN, 0.8, (255, 255, 0))
    return rgb


def played(canvas):
    frame = av.VideoFrame.from_ndarray(canvas.samples, "yuv420p")
    return frame.to_ndarray(format="rgb24", src_colorspace="ITU709").astype(int)


@pytest.mark.parametrize(
    ("pixels", "colorspace", "color_range"),
    [("yuv420p", 1, 1), ("yuv420p", 2, 1), ("yuv420p", 1, 2), ("yuv422p", 2, 2), ("yuv444p", 1, 1)],
)
def test_a_video_frame_keeps_its_colours_and_loses_its_text(
    tmp_path, pixels, colorspace, color_range
):
    def tag(stream):
        stream.codec_context.colorspace, stream.codec_context.color_range = colorspace, color_range

    path = write_video(tmp_path / "a.mp4", [screen()], pixels=pixels, setup=tag)
    frame = Frame(0, "", 0, next(open_study(path).frames()).picture, FIELD)
    shown = played(Canvas.of(frame))
    for part in np.s_[104:136, 164:196], np.s_[40:90, 130:230]:
        assert abs((shown - screen())[part].mean((0, 1))).max() < 4
    assert abs(shown - without_border(frame)).mean() < 2
    assert not shown[:, :60].any()
    assert not shown[:18, :96].any()


@pytest.mark.parametrize("size_hw", [(121, 161), (1, 1), (2, 3)])
def test_an_odd_side_is_padded(size_hw):
    height, width = size_hw
    rgb = np.full((height, width, 3), (200, 90, 70), np.uint8)
    canvas = Canvas.of(Frame(0, "", 0, RgbPicture(rgb), (0, 0, width, height)))
    assert canvas.size_hw == (height + height % 2, width + width % 2)
    assert abs(played(canvas)[:height, :width] - rgb).max() < 4
    canvas.write(["Not read"], drawing.AMBER, top=False)


def test_outlines_and_captions_have_their_places_and_colours():
    canvas = Canvas((1080, 1440))
    canvas.outline(((400, 300), (800, 300), (800, 700)))
    canvas.write(["Not assessed"], drawing.AMBER, top=False)
    shown = played(canvas)
    assert abs(shown[300, 420:780] - drawing.GREEN).max() < 6
    assert abs(shown[320:680, 800] - drawing.GREEN).max() < 6
    assert not shown[:290].any()
    assert abs(shown[-40:, :200] - drawing.AMBER).max(2).min() < 10
    assert not played(canvas.letterboxed((540, 1000)))[:, 410:].any()
    assert played(canvas.letterboxed((540, 1000)))[150, 220:380, 1].min() > 200
