"""Self-contained HTML pages: template rendering and data URIs for embedded images."""

import base64
import io
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from camtrap_al.atomic import write_atomically
from camtrap_al.media.image import UnreadableMediaError
from camtrap_al.media.originals import OriginalFile

_ENVIRONMENT = Environment(
    loader=PackageLoader("camtrap_al.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_page(target: Path, template: str, **context: object) -> None:
    """Render `templates/<template>` with `context`, and write it atomically to `target`.

    An undefined name in the template raises `jinja2.UndefinedError`.
    """
    html = _ENVIRONMENT.get_template(template).render(**context)
    with write_atomically(target) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8")


def encode_data_uri(content: bytes, media_type: str) -> str:
    """Return `content` as a base64 data URI of type `media_type`."""
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def encode_image_uri(image: Image.Image) -> str:
    """Return `image` as a JPEG data URI."""
    buffer = io.BytesIO()
    image.convert("RGB").save(buffer, "JPEG", quality=80)
    return encode_data_uri(buffer.getvalue(), "image/jpeg")


def load_thumbnail_uri(original: OriginalFile, max_side: int = 480) -> str | None:
    """Return a data URI of `original` scaled to `max_side` pixels, or None if it is unreadable."""
    try:
        image = original.read_image(max_side)
    except UnreadableMediaError:
        return None
    image.thumbnail((max_side, max_side))
    return encode_image_uri(image)
