import io

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate
from support.recordings import difference, mucosa, number_of, numbered, write_video

from endolens.core.errors import MediaError
from endolens.core.frames import Frame, Unreadable
from endolens.media import ahead
from endolens.media.images import read_image
from endolens.media.study import find_studies, open_study

FRAMES = np.stack([numbered(n) for n in range(12)])


def dataset(pixels, photometric="RGB", bits=8, **tags):
    data = pydicom.Dataset()
    data.SOPClassUID, data.PatientName = uid.VLEndoscopicImageStorage, "PRIVATE"
    data.set_pixel_data(pixels, photometric, bits)
    data.update(tags)
    return data


def wrap(data, syntax, pieces, photometric, **options):
    data.file_meta.TransferSyntaxUID, data.PhotometricInterpretation = syntax, photometric
    data.PixelData = encapsulate(pieces, **options)
    data["PixelData"].VR, data["PixelData"].is_undefined_length = "OB", True
    return data


def save(path, data):
    data.save_as(path, enforce_file_format=True)
    return path


def encoded(rgb, kind, **options):
    Image.fromarray(rgb).save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def multi_frame(kind):
    data = dataset(FRAMES, FrameTime=40)
    if kind == "planar":
        data.PlanarConfiguration, data.PixelData = 1, FRAMES.transpose(0, 3, 1, 2).tobytes()
    elif kind == "ybr":
        ybr = [np.asarray(Image.fromarray(rgb).convert("YCbCr")) for rgb in FRAMES]
        data = dataset(np.stack(ybr), "YBR_FULL", FrameTime=40)
    elif kind == "implicit":
        data.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    elif kind == "big-endian":
        data.file_meta.TransferSyntaxUID, data["PixelData"].VR = uid.ExplicitVRBigEndian, "OW"
        data.PixelData = FRAMES.ravel().view(np.uint16).byteswap().tobytes()
    elif kind == "deflated":
        data.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    elif kind == "rle":
        data.compress(uid.RLELossless)
    elif kind.startswith("jpeg,"):
        pieces = [
            encoded(rgb, "JPEG", quality=95, subsampling=int("444" not in kind)) for rgb in FRAMES
        ]
        layout = {"has_bot": "table" in kind, "fragments_per_frame": 3 if "split" in kind else 1}
        wrap(data, uid.JPEGBaseline8Bit, pieces, "YBR_FULL_422", **layout)
    elif kind == "jpeg2000":
        pieces = [encoded(rgb, "JPEG2000", no_jp2=True, mct=1) for rgb in FRAMES]
        wrap(data, uid.JPEG2000Lossless, pieces, "YBR_RCT")
    return data


KINDS = ["plain", "planar", "ybr", "implicit", "rle", "jpeg,", "jpeg,table", "jpeg,split"]


@pytest.mark.parametrize("kind", [*KINDS, "jpeg,444", "jpeg2000", "deflated", "big-endian"])
def test_multi_frame_files(tmp_path, kind):
    study = open_study(save(tmp_path / "IM0001", multi_frame(kind)))
    frames = list(study.frames())
    assert (study.kind, study.frame_count, study.duration_s) == ("video", 12, 0.48)
    assert difference(np.stack([frame.picture.rgb() for frame in frames]), FRAMES) < 1.5
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(12) * 0.04)
    assert [(f.index, number_of(f)) for f in study.frames(start=10)] == [(10, 10), (11, 11)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.filterwarnings("ignore:The end of the encapsulated")
def test_a_cut_off_file_lists_its_missing_frames(tmp_path, kind):
    path = save(tmp_path / "a.dcm", multi_frame(kind))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * 0.64)])
    assert [type(frame) for frame in open_study(path).frames()] == [Frame] * 7 + [Unreadable] * 5


def test_one_bad_frame_costs_no_other(tmp_path):
    pieces = [encoded(rgb, "JPEG") for rgb in FRAMES]
    pieces[4] = bytes(500)
    data = wrap(dataset(FRAMES), uid.JPEGBaseline8Bit, pieces, "YBR_FULL_422")
    frames = list(open_study(save(tmp_path / "a.dcm", data)).frames())
    assert isinstance(frames.pop(4), Unreadable)
    assert [(number_of(f), f.time_s) for f in frames] == [(n, None) for n in range(12) if n != 4]


@pytest.mark.parametrize("kind", ["plain", "jpeg,split"])
def test_frames_that_are_decoded_on_threads_keep_their_order(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(ahead, "_LARGE", 0)
    frames = open_study(save(tmp_path / "a.dcm", multi_frame(kind))).frames(start=2)
    assert [(f.index, number_of(f)) for f in frames] == [(n, n) for n in range(2, 12)]


def test_uneven_frame_times(tmp_path):
    path = save(tmp_path / "a.dcm", dataset(FRAMES[:3], FrameTimeVector=[0, 500, 166]))
    assert [frame.time_s for frame in open_study(path).frames()] == [0, 0.5, 0.666]


def test_stills(tmp_path):
    rgb = mucosa()
    assert np.array_equal(read_image(save(tmp_path / "a", dataset(rgb))), rgb)
    assert open_study(tmp_path / "a").kind == "image"

    grey = rgb[..., 0]
    inverted = dataset(4095 - np.round(grey * (4095 / 255)).astype(np.uint16), "MONOCHROME1", 12)
    assert np.array_equal(read_image(save(tmp_path / "b", inverted))[..., 2], grey)

    table = np.random.default_rng(0).integers(0, 256, (256, 3), np.uint16)
    palette = dataset(grey, "PALETTE COLOR")
    for name, column in zip(("Red", "Green", "Blue"), table.T, strict=True):
        palette.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        palette.add_new(f"{name}PaletteColorLookupTableData", "OW", (column * 257).tobytes())
    assert np.array_equal(read_image(save(tmp_path / "c", palette)), table[grey])


@pytest.mark.parametrize(
    ("name", "codec", "syntax"),
    [
        ("a.mp4", "libx264", uid.MPEG4HP41),
        ("a.ts", "libx264", uid.MPEG4HP41F),
        ("a.h264", "libx264", uid.MPEG4HP41F),
        ("a.m2v", "mpeg2video", uid.MPEG2MPMLF),
    ],
)
def test_video_in_fragments(tmp_path, name, codec, syntax):
    stream = write_video(tmp_path / name, map(numbered, range(40)), codec).read_bytes()
    data = dataset(FRAMES, FrameTime=40, NumberOfFrames=40)
    pieces = [stream[at : at + 3000] for at in range(0, len(stream), 3000)]
    path = save(tmp_path / "a.dcm", wrap(data, syntax, pieces, "YBR_PARTIAL_420", has_bot=False))
    frames = list(open_study(path).frames())
    assert [number_of(frame) for frame in frames] == list(range(40))
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(40) / 25)

    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    frames = list(open_study(path).frames())
    assert (len(frames), number_of(frames[10]), type(frames[-1])) == (40, 10, Unreadable)


def test_a_missing_codec_is_named(tmp_path):
    if pydicom.pixels.get_decoder(uid.JPEGLSLossless).is_available:
        pytest.skip("this codec is installed")
    data = wrap(dataset(FRAMES[0]), uid.JPEGLSLossless, [bytes(100)], "RGB")
    with pytest.raises(MediaError, match=r"JPEG-LS.*pip install"):
        open_study(save(tmp_path / "a.dcm", data))


def test_a_folder_is_in_the_order_of_its_instances(tmp_path):
    for number, name in enumerate(("1.2.9", "1.2.30", "1.2.4")):
        save(tmp_path / name, dataset(FRAMES[number], InstanceNumber=number + 1))
    report = dataset(FRAMES[0], SOPClassUID=uid.BasicTextSRStorage)
    del report.PixelData, report.Rows
    save(tmp_path / "report.dcm", report)
    assert [number_of(frame) for frame in open_study(tmp_path).frames()] == [0, 1, 2]
    cine = save(tmp_path / "cine", multi_frame("plain"))
    assert find_studies(tmp_path) == [tmp_path, cine]


def test_a_subsampled_jpeg_that_is_tagged_as_rgb_keeps_its_colours(tmp_path):
    jpeg = encoded(rgb := mucosa(), "JPEG", quality=95, subsampling=2)
    bare = jpeg[:2] + jpeg[20:]
    assert b"JFIF" not in bare
    data = wrap(dataset(rgb), uid.JPEGBaseline8Bit, [bare], "RGB")
    assert difference(read_image(save(tmp_path / "a.dcm", data)), rgb) < 3


@pytest.mark.filterwarnings("ignore:Expected explicit VR")
def test_compressed_frames_in_a_file_without_value_types(tmp_path):
    data = multi_frame("jpeg,")
    data.preamble, path = bytes(128), tmp_path / "a.dcm"
    data.save_as(path, implicit_vr=True, little_endian=True, force_encoding=True)
    assert [number_of(frame) for frame in open_study(path).frames()] == list(range(12))
