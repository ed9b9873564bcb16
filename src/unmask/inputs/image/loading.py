"""Read an image as it is, or as a viewer would show it: upright, opaque, and in 8-bit sRGB or grey."""

import io
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from unmask.core.errors import InputError
from unmask.core.threads import ignoring_warnings

MAX_PIXELS = 175_000_000  # Pillow itself stops at 179 million
MAX_BYTES = 2**31
_FULL_SIZE = 26_000_000  # a photo with more pixels is reduced by a whole factor
# Pillow opens more, but hands some, such as PostScript, to other programs.
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "GIF", "BMP", "PPM", "JPEG2000")
_PHOTOMETRIC = 262  # a TIFF tag; 0 says that zero is white
_KINDS = "JPEG, PNG, WebP, AVIF, TIFF, GIF, BMP, PPM or JPEG 2000"
#: From an opened image, its name, and whether it is a file that was opened here, to a new image and notes.
_Read = Callable[[Image.Image, str, bool], tuple[Image.Image, tuple[str, ...]]]


def is_image(x: Any) -> bool:
    return isinstance(x, Image.Image | os.PathLike)


def is_photo_array(x: Any) -> bool:
    """Whether it is (height, width) bytes, or (height, width, channels) in grey, RGB or RGBA."""
    return isinstance(x, np.ndarray) and x.dtype == np.uint8 and x.ndim > 1 and x.shape[2:] in ((), (1,), (3,), (4,))


def as_image(x: Any) -> Any:
    """For a model that reads images, a string is a path and an array of bytes a photo. Anything else stays."""
    if is_photo_array(x):
        return Image.fromarray(x[..., 0] if x.shape[2:] == (1,) else x)
    return Path(x) if isinstance(x, str) else x


def photo_from_pixels(pixels: np.ndarray, orientation: int | None) -> Image.Image:
    """An image that carries this EXIF orientation, unapplied."""
    photo = Image.fromarray(np.array(pixels))
    if orientation:
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        photo.info["exif"] = exif.tobytes()
    return photo


def read_image(source: Any) -> tuple[Image.Image, tuple[str, ...]]:
    """A copy of the image in its own mode and size, and what a reader must know about it. A file is turned upright."""

    def read(image: Image.Image, name: str, from_file: bool) -> tuple[Image.Image, tuple[str, ...]]:
        notes = _validate_image(image, name)
        return ImageOps.exif_transpose(image) if from_file else image.copy(), tuple(notes)

    return _open(source, read)


def open_image(source: Any) -> tuple[Image.Image, tuple[str, ...]]:
    """A new image in mode RGB or L, with no tags left to act on, and what a reader must know about it."""
    return _open(source, _as_displayed)


def converter(photo: Image.Image) -> Callable[[Image.Image], Image.Image]:
    """A function that gives an RGB or grey image this photo's mode, range of values and orientation tag."""
    values = np.asarray(photo) if photo.mode.startswith(("I", "F")) else None
    low, high = (0, 255) if values is None else _black_and_white(values, photo.mode)

    def convert(image: Image.Image) -> Image.Image:
        if values is not None:
            levels = low + np.asarray(image.convert("L"), float) * ((high - low) / 255)
            image = Image.fromarray((levels if photo.mode == "F" else levels.round()).astype(values.dtype))
        elif photo.mode == "P":
            image = image.convert("RGB").quantize(dither=Image.Dither.NONE)
        else:
            image = image.convert(photo.mode, dither=Image.Dither.NONE)
        image.info = {key: photo.info[key] for key in ("exif", "xmp") if key in photo.info}
        return image

    return convert


def _open(source: Any, read: _Read) -> tuple[Image.Image, tuple[str, ...]]:
    name = "The image" if isinstance(source, Image.Image) else repr(os.fspath(source))
    try:
        with ignoring_warnings():  # of sizes that are within our limit, and of damaged tags
            if isinstance(source, Image.Image):
                return read(source, name, False)
            with Image.open(_validate_file(Path(source).expanduser(), name), formats=FORMATS) as image:
                return read(image, name, True)
    except InputError:
        raise
    except UnidentifiedImageError:
        raise InputError(f"{name} is not an image that unmask reads. Save it as {_KINDS}.") from None
    except Image.DecompressionBombError:
        raise _too_large(name) from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        if reason := getattr(error, "strerror", None):
            raise InputError(f"Cannot read {name}: {reason}. Check the path.") from error
        raise InputError(f"{name} is damaged or cut short ({str(error)[:100]}). Get or save it again.") from error


def _validate_file(path: Path, name: str) -> Path:
    size = path.stat().st_size
    if not path.is_file():
        raise InputError(f"{name} is a folder or a device. Pass one image file.")
    if not size:
        raise InputError(f"{name} is empty. Get or save it again.")
    if size > MAX_BYTES:
        raise InputError(f"{name} has {size / 2**30:.1f} GiB; the limit for an image is 2 GiB. Save a smaller copy.")
    return path


def _too_large(name: str) -> InputError:
    return InputError(f"{name} has more than {MAX_PIXELS // 10**6} million pixels, the limit. Save a smaller copy.")


def _validate_image(image: Image.Image, name: str) -> list[str]:
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise _too_large(name)
    if not width * height:
        raise InputError(f"{name} has no pixels.")
    if getattr(image, "tile", None) and getattr(image, "fp", None) is None:
        raise InputError(
            f"{name} was closed before its pixels were read. Pass its Path, or call load() while it is open."
        )
    if getattr(image, "is_animated", False) and image.format != "MPO":  # a camera's extra frames are previews
        return [f"The image has several frames. Frame {image.tell() + 1} is the one explained."]
    return []


def _as_displayed(image: Image.Image, name: str, from_file: bool) -> tuple[Image.Image, tuple[str, ...]]:
    (width, height), notes = image.size, _validate_image(image, name)
    # Pillow turns such a file's 8 bits the right way round, but not its 16.
    negative = image.mode.startswith("I;16") and getattr(image, "tag_v2", {}).get(_PHOTOMETRIC) == 0
    if from_file and width * height > _FULL_SIZE:  # JPEG can decode straight to a smaller size
        image.draft(None, (width // 2, height // 2))
    image.load()  # TIFF turns itself upright here, and drops its tag
    image = ImageOps.exif_transpose(image)
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        image = _eight_bits(image, name, notes)
    if negative:
        image = ImageOps.invert(image)
        notes.append("The file says that its lowest value is white, so it was read that way.")
    if image.has_transparency_data:
        image = _opaque(image, notes)
    if image.mode in ("1", "P"):
        image = image.convert("L" if image.mode == "1" else "RGB")
    if (factor := math.ceil((image.width * image.height / _FULL_SIZE) ** 0.5)) > 1:
        image = image.reduce(factor)
    if width * height > _FULL_SIZE:
        notes.append(f"The photo was reduced to {image.width:,} by {image.height:,} pixels before preprocessing.")
    image = _in_srgb(image, profile, notes)
    image.info = {}
    return image, tuple(notes)


def _eight_bits(image: Image.Image, name: str, notes: list[str]) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns a 16-bit picture white."""
    values = np.asarray(image, np.float32)
    if not np.isfinite(values).all():
        raise InputError(f"{name} has pixels that are NaN or infinite. Replace them with numbers.")
    low, high = _black_and_white(values, image.mode)
    if low or high not in (1, 255, 65535):
        notes.append(f"The image's values run from {low:g} to {high:g}, which were taken as black and white.")
    return Image.fromarray(np.rint((values - low) * (255 / (high - low or 1))).astype(np.uint8))


def _black_and_white(values: np.ndarray, mode: str) -> tuple[float, float]:
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    ranges = (1, 255) if mode == "F" else (255, 65535) if mode == "I" else (65535,)
    white = next((white for white in ranges if low >= 0 and high <= white), None)
    # Scanners and microscopes keep 10 or 12 bits in a 16-bit file, which would be all but black.
    return (low, high) if white is None or (white == 65535 and low < high < 4096) else (0, white)


def _opaque(image: Image.Image, notes: list[str]) -> Image.Image:
    """Dropping the alpha channel would show the model whatever colours lie hidden under it."""
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    image = image.convert(mode + "A")
    alpha = image.getchannel("A")
    if alpha.getextrema()[0] == 255:
        return image.convert(mode)
    visible = image.convert("L").histogram(alpha)
    backdrop = "black" if sum(visible[240:]) > 0.98 * sum(visible) else "white"  # a white drawing must not vanish
    notes.append(f"The image's transparent parts were laid on {backdrop}.")
    return Image.composite(image.convert(mode), Image.new(mode, image.size, backdrop), alpha)


def _in_srgb(image: Image.Image, profile: bytes | None, notes: list[str]) -> Image.Image:
    if profile and image.mode in ("RGB", "CMYK"):
        try:
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            if image.mode == "RGB" and "srgb" in ImageCms.getProfileDescription(source).lower():
                return image
            converted = ImageCms.profileToProfile(image, source, ImageCms.createProfile("sRGB"), outputMode="RGB")
        except (OSError, ImageCms.PyCMSError):
            notes.append("The image's colour profile cannot be used, so it was ignored.")
        else:
            notes.append("The colours were converted from the image's own profile to sRGB.")
            return converted or image
    return image if image.mode in ("L", "RGB") else image.convert("RGB")
