"""Select a representative image of each species among the media that may be shared."""

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageFilter, ImageOps

from camtrap_al.domain.annotation import EMPTY
from camtrap_al.domain.detection import Box
from camtrap_al.domain.media import MediaRecord
from camtrap_al.formats.common.sharing import SharingRestrictions
from camtrap_al.media.image import UnreadableMediaError
from camtrap_al.media.originals import OriginalFile
from camtrap_al.services.media_root import get_original_files
from camtrap_al.storage.project import Project

IMAGE_SIZE = 600, 450
MAX_CANDIDATES_PER_SPECIES = 8
MAX_SPECIES = 60
_OPTIMAL_BOX_AREA = 0.2  # fraction of the frame: large, but unlikely to be truncated
_CROP_SCALE = 1.5
_BORDER_FRACTION = 0.05  # of the frame height, which may contain the info bar
_WHOLE_FRAME = Box(0, 0, 1, 1)


@dataclass(frozen=True)
class RepresentativeImage:
    """A cropped, contrast-enhanced `image` of `media`. A higher `quality_score` is better."""

    media: MediaRecord
    image: Image.Image
    quality_score: float


class RepresentativeImageSelector:
    """Collects candidate frames, and selects the one of the highest quality for each species."""

    def __init__(self, restrictions: SharingRestrictions) -> None:
        self._restrictions = restrictions
        # One for each species and burst, because the frames of a burst have similar visibility.
        self._candidates: dict[str, dict[int | str, MediaRecord]] = defaultdict(dict)

    def add_candidate(self, record: MediaRecord) -> None:
        """Keep `record` if it has the highest framing score of its burst so far.

        Only public media that a person has viewed and labelled with one species are eligible.
        """
        if record.seen and self._restrictions.is_record_public(record):
            name, *other_names = {group.species for group in record.observations}
            if not other_names and name != EMPTY:
                bursts, burst = self._candidates[name], record.burst or record.path
                bursts[burst] = max(bursts.get(burst, record), record, key=_score_framing)

    def select_images(
        self, project: Project, species: Sequence[str]
    ) -> dict[str, RepresentativeImage]:
        """Return the best readable candidate of each of the first `MAX_SPECIES` of `species`."""
        records = [
            record
            for name in species[:MAX_SPECIES]
            for record in heapq.nlargest(
                MAX_CANDIDATES_PER_SPECIES, self._candidates[name].values(), _score_framing
            )
        ]
        files = get_original_files(project, (record.id for record in records))
        selected: dict[str, RepresentativeImage] = {}
        with ThreadPoolExecutor(4) as pool:
            candidates = pool.map(lambda record: _load_candidate(record, files[record.id]), records)
            for candidate in filter(None, candidates):
                name = candidate.media.observations[0].species
                selected[name] = max(
                    selected.get(name, candidate), candidate, key=lambda image: image.quality_score
                )
        return selected


def _score_framing(record: MediaRecord) -> float:
    """Return a score in [0, 1], highest for a box of the optimal area that is not truncated."""
    if (box := record.box) is None:
        return 0.1
    area = max(box.width * box.height, 1e-6)
    is_truncated = (
        min(box.left, box.top, 1 - box.left - box.width, 1 - box.top - box.height)
        < _BORDER_FRACTION
    )
    return math.sqrt(min(area / _OPTIMAL_BOX_AREA, _OPTIMAL_BOX_AREA / area)) * (
        0.3 if is_truncated else 1
    )


def _load_candidate(record: MediaRecord, original: OriginalFile) -> RepresentativeImage | None:
    """Return the scored crop of `record`, or None if `original` is unreadable."""
    try:
        frame = original.read_image(2 * IMAGE_SIZE[1])
    except UnreadableMediaError:
        return None
    image = frame.resize(
        IMAGE_SIZE,
        Image.Resampling.LANCZOS,
        _compute_crop_window(record.box or _WHOLE_FRAME, frame.size),
    )
    centre = ImageOps.crop(image, IMAGE_SIZE[1] // 4)
    sharpness = np.asarray(centre.convert("L").filter(ImageFilter.FIND_EDGES))[1:-1, 1:-1].mean()
    is_colour = np.asarray(centre).std(axis=2).mean() > 2
    exposure = 1 - abs(np.asarray(centre).mean() - 128) / 160
    sharpness_score = sharpness / (
        sharpness + 2
    )  # saturates, so that dense vegetation gains little
    quality_score = _score_framing(record) * sharpness_score * exposure * (1.3 if is_colour else 1)
    # Night images have a narrow histogram.
    stretched = ImageOps.autocontrast(image, cutoff=0.2, preserve_tone=True)
    return RepresentativeImage(record, Image.blend(image, stretched, 0.6), quality_score)


def _compute_crop_window(box: Box, size: tuple[int, int]) -> tuple[float, float, float, float]:
    """Return a (left, top, right, bottom) window around `box` in an image of `size` pixels.

    It has the aspect ratio of `IMAGE_SIZE` and excludes the info bars.
    """
    (width, height), aspect_ratio = size, IMAGE_SIZE[0] / IMAGE_SIZE[1]
    border = _BORDER_FRACTION * height
    target_width = max(box.width * width, box.height * height * aspect_ratio) * _CROP_SCALE
    crop_width = min(max(target_width, width / 3), width, (height - 2 * border) * aspect_ratio)
    crop_height = crop_width / aspect_ratio
    left = min(max((box.left + box.width / 2) * width - crop_width / 2, 0), width - crop_width)
    top = min(
        max((box.top + box.height / 2) * height - crop_height / 2, border),
        height - border - crop_height,
    )
    return left, top, min(left + crop_width, width), top + crop_height
