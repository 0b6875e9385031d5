"""The model file: a zip of NumPy arrays and a JSON description, with no media, path or pickle."""

import io
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from zipfile import BadZipFile, ZipFile

import msgspec
import numpy as np

from camtrap_al.domain.embedding import EmbeddingConfig, is_file_name
from camtrap_al.domain.errors import UserError
from camtrap_al.domain.taxon import SpeciesList

if TYPE_CHECKING:
    from camtrap_al.learning.model import Model

FORMAT_VERSION = 1
MAX_BYTES = 64 << 20
MAX_IMAGE_SIDE = 1024
_ERROR_HINT = "Copy it again, or make it anew with `camtrap-al model save`."

SpeciesName = Annotated[str, msgspec.Meta(pattern=r"\A[^\x00-\x1f\x7f-\x9f;]{1,120}\Z")]


@dataclass(frozen=True)
class SavedModel:
    """A trained model, with the embedding configuration and species list that it requires."""

    model: Model
    embedding_config: EmbeddingConfig
    species_list: SpeciesList  # keeps label types, such as `chasseur` being a person


@dataclass(frozen=True)
class _Version:
    format: int


@dataclass(frozen=True)
class _Description(_Version):
    recipe: EmbeddingConfig
    species: Annotated[tuple[SpeciesName, ...], msgspec.Meta(min_length=1, max_length=2000)]
    species_list: SpeciesList
    temperature: Annotated[float, msgspec.Meta(gt=0.01, lt=100)]


def serialise_model(saved_model: SavedModel) -> bytes:
    """Return the model file content for `saved_model`, with local file paths removed."""
    heads, config = saved_model.model.heads, saved_model.embedding_config
    config = replace(
        config,
        backbone="" if is_file_name(config.backbone) else config.backbone,
        locator_file=None,
        close_up=config.close_up and replace(config.close_up, network=""),
    )
    description = _Description(
        FORMAT_VERSION, config, heads.species, saved_model.species_list, heads.head.temperature
    )
    content = io.BytesIO()
    np.savez_compressed(
        content,
        description=np.frombuffer(msgspec.json.encode(description), np.uint8),
        head=heads.head.weights,
        presence=heads.objectness_head.weights,
        **saved_model.model.transformer.to_arrays(),
    )
    return content.getvalue()


def read_model(file: Path) -> SavedModel:
    """Return the model in `file`, or raise `UserError` if it is missing or invalid."""
    if not file.is_file():
        raise UserError(f"There is no model file at {file}.")
    with file.open("rb") as stream:
        return parse_model(stream.read(MAX_BYTES), str(file))


def parse_model(content: bytes, source: str) -> SavedModel:
    """Return the model serialised in `content`. `source` names it in a `UserError`."""
    try:
        return _parse_archive(content, source)
    except (
        BadZipFile, zlib.error, EOFError, OSError, RuntimeError, MemoryError,
        LookupError, TypeError, ValueError, msgspec.DecodeError,
    ) as error:  # fmt: skip
        raise UserError(
            f"{source} is damaged, or is no model of camtrap-al. {_ERROR_HINT}"
        ) from error


def _parse_archive(content: bytes, source: str) -> SavedModel:
    from camtrap_al.learning.embeddings import CropEmbeddings, Embeddings
    from camtrap_al.learning.head import Head
    from camtrap_al.learning.model import Heads, Model
    from camtrap_al.learning.objectness import ObjectnessHead
    from camtrap_al.learning.transformer import FeatureTransformer

    with ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise ValueError(f"the unpacked size exceeds {MAX_BYTES:,} bytes")
    with np.load(io.BytesIO(content), allow_pickle=False) as npz_file:
        text = npz_file["description"].tobytes()
        if msgspec.json.decode(text, type=_Version).format != FORMAT_VERSION:
            raise UserError(f"{source} was saved by a newer camtrap-al. Upgrade to use it.")
        arrays = {
            name: npz_file[name].astype(np.float32) for name in npz_file if name != "description"
        }
    description = msgspec.json.decode(text, type=_Description)
    config, is_finite = (
        description.recipe,
        all(np.isfinite(array).all() for array in arrays.values()),
    )
    head = Head(arrays.pop("head"), description.temperature)
    heads = Heads(description.species, head, ObjectnessHead(arrays.pop("presence")))
    model = Model(config.stages, FeatureTransformer.from_arrays(arrays), heads)
    # One trial prediction checks that all array shapes are consistent.
    row, crop_config = np.zeros(1, int), config.close_up
    crop_embeddings = (
        CropEmbeddings(row, model.transformer.close_up_centre[None], crop_config.blocks)
        if crop_config
        else None
    )
    trial_embeddings = Embeddings(
        model.transformer.centre[None], config.blocks, row, None, crop_embeddings
    )
    if (
        not is_finite
        or model.predict_proba(trial_embeddings).shape != (1, len(set(description.species)))
        or sum(config.blocks) != len(model.transformer.centre)
        or not 0 < max(config.size, config.scout_size or 0) <= MAX_IMAGE_SIDE
    ):
        raise ValueError("the arrays are not finite or do not match the description")
    return SavedModel(model, config, description.species_list)
