"""File names: media types, extensions and natural order."""

import re

_DIGITS = re.compile(r"[0-9]+")

_STILL_MEDIA_TYPES = {
    **dict.fromkeys(("jpg", "jpeg", "jpe", "jfif"), "image/jpeg"),
    **dict.fromkeys(("tif", "tiff"), "image/tiff"),
    "png": "image/png",
    "bmp": "image/bmp",
    "webp": "image/webp",
}
_CLIP_MEDIA_TYPES = {
    **dict.fromkeys(("mp4", "m4v"), "video/mp4"),
    **dict.fromkeys(("mpg", "mpeg"), "video/mpeg"),
    "avi": "video/x-msvideo",
    "mov": "video/quicktime",
    "asf": "video/x-ms-asf",
    "wmv": "video/x-ms-wmv",
    "mkv": "video/x-matroska",
    "mts": "video/mp2t",
    "3gp": "video/3gpp",
}


def get_natural_sort_key(path: str) -> str:
    """Return a case-insensitive sort key for `path` that orders IMG_9 before IMG_10.

    Files of one directory sort contiguously. The key is one string, which takes less memory than a
    tuple of parts.
    """
    padded = _DIGITS.sub(lambda digits: digits[0].zfill(20), path.casefold())
    return padded.replace("/", "\1") + "\0" + path


def get_file_name(path: str) -> str:
    """Return the last component of the `/`-separated `path`."""
    return path.rpartition("/")[2]


def get_name_without_digits(path: str) -> str:
    """Return the file name of `path` without digits, which is constant as the counter advances."""
    return _DIGITS.sub("", get_file_name(path))


def get_directory(path: str) -> str:
    """Return the parent of the `/`-separated `path`, or an empty string if it has none."""
    return path.rpartition("/")[0]


def get_extension(path: str) -> str:
    """Return the lower-case extension of `path`, without the dot."""
    return path.rpartition(".")[2].lower()


def is_clip(path: str) -> bool:
    """Return whether `path` has a supported video extension."""
    return get_extension(path) in _CLIP_MEDIA_TYPES


def is_media(path: str) -> bool:
    """Return whether `path` has a supported image or video extension."""
    return get_extension(path) in _STILL_MEDIA_TYPES or is_clip(path)


def get_media_type(path: str) -> str:
    """Return the IANA media type for the extension of `path`, by default `image/jpeg`."""
    extension = get_extension(path)
    return _CLIP_MEDIA_TYPES.get(extension) or _STILL_MEDIA_TYPES.get(extension, "image/jpeg")
