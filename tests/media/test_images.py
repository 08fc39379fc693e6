import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support.recordings import difference, mucosa

from endolens.core.errors import MediaError
from endolens.media.images import read_image, write_image
from endolens.media.masks import read_mask
from endolens.media.pictures import resize

RGB = mucosa()
GREY = RGB[..., 1]
MASK = cv2.circle(np.zeros(GREY.shape, np.uint8), (40, 36), 22, 1, -1) > 0

# How a camera stores an upright picture under each EXIF orientation.
STORED = {
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


def save(path, array, mode=None, **options):
    image = Image.fromarray(np.ascontiguousarray(array))
    (image.convert(mode) if mode else image).save(path, **options)
    return path


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", STORED)
def test_pictures_and_masks_come_out_upright(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    store = STORED[orientation]
    assert difference(read_image(save(tmp_path / f"a{suffix}", store(RGB), exif=exif)), RGB) < 3
    mask = save(tmp_path / f"m{suffix}", store(MASK * np.uint8(255)), exif=exif)
    assert np.array_equal(read_mask(mask), MASK)


@pytest.mark.parametrize(
    ("name", "mode", "tolerance"),
    [
        ("a.bmp", "RGB", 0),
        ("a.png", "RGBA", 0),
        ("a.tif", "CMYK", 0),
        ("a.jpg", "CMYK", 2),
        ("a.webp", "RGB", 3),
        ("结肠 [1] 100%#.PNG", "RGB", 0),
    ],
)
def test_every_format_gives_the_same_rgb(tmp_path, name, mode, tolerance):
    assert difference(read_image(save(tmp_path / name, RGB, mode)), RGB) <= tolerance


@pytest.mark.parametrize("white", [255, 4095, 65535])
def test_deep_grey_is_scaled_and_not_clipped(tmp_path, white):
    deep = np.round(GREY * (white / 255)).astype(np.uint16)
    assert np.array_equal(read_image(save(tmp_path / "a.png", deep)), np.dstack([GREY] * 3))


def test_deep_colour(tmp_path):
    deep = RGB.astype(np.uint16) * 257
    cv2.imwrite(tmp_path / "a.png", deep[..., ::-1])
    tifffile.imwrite(tmp_path / "a.tif", deep, compression="zlib")
    assert np.array_equal(read_image(tmp_path / "a.png"), RGB)
    assert np.array_equal(read_image(tmp_path / "a.tif"), RGB)


def test_colour_tiff_that_is_tagged_as_grey(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", RGB, photometric="rgb")
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+b") as tiff:
        tiff.pages.first.tags["PhotometricInterpretation"].overwrite(1)
    assert np.array_equal(read_image(tmp_path / "a.tif"), RGB)


@pytest.mark.parametrize("stem", ["14", "21"])
def test_clinicdb_tiffs_equal_their_png_copies(real_data, stem):
    for kind, read in (("images", read_image), ("masks", read_mask)):
        tiff = read(real_data / "odd/clinicdb-tiff" / kind / f"{stem}.tif")
        assert np.array_equal(tiff, read(real_data / "cvc-clinicdb" / kind / f"{stem}.png"))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".tif", ".webp"])
@pytest.mark.parametrize("share", [0, 0.6])
def test_a_cut_off_picture_is_an_error(tmp_path, suffix, share):
    path = save(tmp_path / f"a{suffix}", RGB)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(MediaError, match=path.name):
        read_image(path)


@pytest.mark.parametrize("suffix", [".tif", ".png", ".webp"])
def test_further_pictures_in_a_file_are_never_passed_over(tmp_path, suffix):
    more = [Image.fromarray(mucosa(seed=1))]
    with pytest.raises(MediaError, match="several pictures"):
        read_image(save(tmp_path / f"a{suffix}", RGB, save_all=True, append_images=more))


@pytest.mark.parametrize("side", [10_000, 60_000])
@pytest.mark.filterwarnings("ignore:Image size")
def test_a_huge_picture_is_refused_from_its_header(tmp_path, side):
    path = save(tmp_path / "a.png", RGB)
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    with pytest.raises(MediaError, match="64,000,000"):
        read_image(path)


def test_written_pictures_read_back(tmp_path):
    write_image(tmp_path / "new" / "a.png", RGB)
    assert np.array_equal(cv2.imread(tmp_path / "new" / "a.png")[..., ::-1], RGB)


def paint(lesion, background=0, dtype=np.uint8):
    where = MASK[..., None] if np.ndim(lesion) else MASK
    return np.where(where, lesion, background).astype(dtype)


@pytest.mark.parametrize(
    ("name", "array"),
    [
        ("ones.png", paint(1)),
        ("twos.png", paint(2)),
        ("white.bmp", paint(255)),
        ("bits.png", MASK),
        ("red.png", paint((128, 0, 0))),
        ("opaque.png", paint((255, 255, 255, 255), (0, 0, 0, 255))),
        ("layer.png", paint((0, 255, 0, 128), (255, 255, 255, 0))),
        ("alpha.png", paint((0, 0, 0, 255))),
        ("deep.png", paint(65535, dtype=np.uint16)),
        ("deep-ones.png", paint(1, dtype=np.uint16)),
        ("float.tif", paint(1, dtype=np.float32)),
        ("video-levels.png", paint(235, 16)),
        ("grey.jpg", paint(255)),
        ("colour.jpg", paint((255, 255, 255))),
        ("soft.png", cv2.addWeighted(paint(255), 0.6, cv2.blur(paint(255), (5, 5)), 0.4, 0)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mask_is_the_same_however_it_is_saved(tmp_path, name, array):
    path = save(tmp_path / name, array)
    assert np.array_equal(read_mask(path), MASK)
    if path.suffix == ".jpg":
        assert np.array_equal(read_mask(save(tmp_path / "copy.png", read_image(path))), MASK)


@pytest.mark.parametrize("palette", [[0, 0, 0, 0, 0, 128], [68, 1, 84, 253, 231, 37]])
def test_palette_masks(tmp_path, palette):
    image = Image.fromarray(paint(1))
    image.putpalette(palette)
    image.save(tmp_path / "a.png")
    assert np.array_equal(read_mask(tmp_path / "a.png"), MASK)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_empty_and_full_masks(tmp_path, name):
    assert not read_mask(save(tmp_path / name, paint(0))).any()
    assert read_mask(save(tmp_path / name, paint(255, 255))).all()


@pytest.mark.parametrize(
    ("first", "second"), [(1, 2), (1, 255), (128, 255), (200, 255), ((255, 0, 0), (0, 255, 0))]
)
def test_values_that_could_be_classes_get_a_message(tmp_path, first, second):
    array = paint(first)
    array[60:80, 90:110] = second
    with pytest.raises(MediaError, match="several classes"):
        read_mask(save(tmp_path / "a.png", array))


@given(st.integers(8, 300), st.integers(8, 300))
def test_resizing_agrees_with_pillow(height, width):
    source = mucosa((333, 500))
    expected = Image.fromarray(source).resize((width, height), Image.Resampling.BOX)
    assert difference(resize(source, (height, width)), np.asarray(expected)) < 2


def test_shrinking_does_not_alias():
    noise = np.random.default_rng(0).integers(0, 256, (1080, 1350), np.uint8)
    assert resize(noise, (256, 256)).std() < noise.std() / 4
