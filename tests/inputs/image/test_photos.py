"""Images as people save them."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms

from unmask import InputError
from unmask.inputs.image import loading
from unmask.inputs.image.loading import open_image

COLOURS = np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8).repeat(16, axis=0).repeat(16, axis=1)
GREY = COLOURS[..., 0]
#: For each EXIF orientation, how a camera stores the upright picture.
STORED = {
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


@pytest.fixture
def saved(tmp_path):
    def save(image, name, **options):
        (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(tmp_path / name, **options)
        return tmp_path / name

    return save


def differs(source, expected):
    return np.abs(np.asarray(open_image(source)[0], float) - expected).mean()


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp"])
@pytest.mark.parametrize("orientation", STORED)
def test_a_rotation_tag_is_applied_once(saved, name, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    path = saved(np.ascontiguousarray(STORED[orientation](COLOURS)), name, exif=exif, lossless=True, subsampling=0)
    with Image.open(path) as opened:
        assert max(differs(source, COLOURS) for source in (path, opened, opened, open_image(path)[0])) < 3


def test_real_rotated_photos_agree(shared):
    upright = np.asarray(Image.open(shared / "exif_orientation" / "Landscape_1.jpg").convert("RGB"))
    assert max(differs(path, upright) for path in (shared / "exif_orientation").glob("*.jpg")) < 6


@pytest.mark.parametrize(("mode", "name"), [("RGBA", "a.png"), ("CMYK", "a.jpg"), ("CMYK", "a.tif"), ("P", "a.gif")])
def test_colour_modes(saved, mode, name):
    image = Image.fromarray(COLOURS)
    assert differs(saved(image.quantize() if mode == "P" else image.convert(mode), name), COLOURS) < 3


@pytest.mark.parametrize(
    ("values", "name"),
    [
        (GREY, "a.png"),
        (GREY.astype(np.uint16) * 257, "a.png"),
        (GREY.astype(np.uint16) * 257, "a.pgm"),
        ((GREY.astype(np.uint16) * 257).astype(">u2"), "a.tif"),
        (GREY.astype(np.float32) / 255, "a.tif"),
        (GREY.astype(np.float32), "a.tif"),
    ],
)
def test_depths_of_grey(saved, values, name):
    assert differs(saved(values, name), GREY) == 0


@pytest.mark.parametrize("values", [GREY.astype(np.uint16) * 16, GREY.astype(np.float32) * 8 - 1000])
def test_unusual_ranges_are_stretched_and_said_so(saved, values):
    assert differs(path := saved(values, "a.tif"), (GREY - GREY.min()) * (255 / np.ptp(GREY))) < 0.5
    assert "taken as black and white" in open_image(path)[1][0]


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize(("ink", "paper"), [(0, 255), (255, 0)])
def test_a_drawing_on_nothing_stays_visible(saved, mode, ink, paper):
    drawn = GREY > 128
    image = Image.fromarray(np.dstack([np.full_like(GREY, ink)] * 3 + [drawn * np.uint8(255)]))
    seen = open_image(saved(image.quantize() if mode == "P" else image.convert(mode), "a.png"))[0]
    np.testing.assert_array_equal(seen.convert("L"), np.where(drawn, ink, paper))


def test_a_colour_profile_is_applied(saved):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "Mine".encode("utf-16-be"))
    assert differs(saved(COLOURS, "a.png", icc_profile=swapped), COLOURS[..., ::-1]) < 1
    assert differs(saved(COLOURS, "b.png", icc_profile=profile), COLOURS) == 0
    assert "ignored" in open_image(saved(COLOURS, "c.png", icc_profile=b"damaged"))[1][0]


def test_an_animation_gives_its_first_frame(saved):
    path = saved(COLOURS, "a.png", save_all=True, append_images=[Image.fromarray(255 - COLOURS)])
    assert differs(path, COLOURS) == 0
    assert "Frame 1" in open_image(path)[1][0]


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_a_very_large_photo_is_reduced(saved, monkeypatch, name):
    monkeypatch.setattr(loading, "_FULL_SIZE", 800)
    path = saved(COLOURS, name, subsampling=0)
    assert differs(path, COLOURS[::2, ::2]) < 3
    assert "reduced to 32 by 24" in open_image(path)[1][0]


def encoded(form):
    Image.fromarray(COLOURS).save(buffer := io.BytesIO(), form)
    return buffer.getvalue()


def claiming(side):
    """A PNG whose header promises more pixels than it has."""
    png = encoded("png")
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "not an image"),
        (encoded("eps"), "not an image"),
        (encoded("png")[:-90], "cut short"),
        (encoded("jpeg")[:-90], "cut short"),
        (claiming(13_300), "175 million pixels"),
        (claiming(60_000), "175 million pixels"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused_by_name(tmp_path, content, message):
    (tmp_path / "bad.png").write_bytes(content)
    with pytest.raises(InputError, match=f"bad.png.*{message}"):
        open_image(tmp_path / "bad.png")


def test_what_is_no_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="folder"):
        open_image(tmp_path)
    with pytest.raises(InputError, match="No such file"):
        open_image(tmp_path / "absent.png")


def test_sixteen_bits_in_which_zero_is_white(saved):
    assert differs(saved(65535 - GREY.astype(np.uint16) * 257, "scan.tif", tiffinfo={262: 0}), GREY) == 0


def test_an_image_whose_file_was_closed_is_refused_unless_it_was_read(saved):
    with Image.open(path := saved(COLOURS, "a.png")) as unread, Image.open(path) as read:
        read.load()
    assert differs(read, COLOURS) == 0
    with pytest.raises(InputError, match="closed before"):
        open_image(unread)
