"""Synthetic video clips for tests."""

import av
import numpy as np
from PIL import Image


def write_clip(file, images, codec="libx264", rate=10, metadata=None, **options):
    """Encode `images` into `file` with `codec` at `rate` frames per second, and return `file`."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(file), "w") as container:
        container.metadata.update(metadata or {})
        stream = container.add_stream(codec, rate=rate, options=options)
        encoder = stream.codec_context
        encoder.width, encoder.height = images[0].size
        encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    return file


def draw_animal_frames(frame_count=150, entry_frame=90, exit_frame=120, seed=0):
    """Return `frame_count` images of a static scene that a white square crosses.

    The square is visible from `entry_frame` until `exit_frame`, and moves 4 pixels per frame.
    """
    cells = np.random.default_rng(seed).integers(20, 120, (6, 8, 3), np.uint8)
    images = [Image.fromarray(cells).resize((160, 120)) for _ in range(frame_count)]
    for number in range(entry_frame, exit_frame):
        left = 4 * (number - entry_frame)
        images[number].paste("white", (left, 50, left + 24, 74))
    return images
