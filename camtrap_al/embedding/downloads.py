"""Download the standard networks resumably. The hub client's own download does not resume."""

import hashlib
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from huggingface_hub import cached_assets_path, constants, hf_hub_url, try_to_load_from_cache
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import build_hf_headers

from camtrap_al.domain.embedding import DINOV2_LARGE, DINOV2_SMALL
from camtrap_al.domain.errors import UserError

HUB_FILE = "model.safetensors"


class PublishedWeights(NamedTuple):
    """The pinned revision, size in bytes and checksum of a weights file on the hub."""

    revision: str
    size: int
    sha256: str
    offline_hint: str  # completes the error message for a machine without a connection


PUBLISHED_WEIGHTS = {
    DINOV2_SMALL: PublishedWeights(
        "c04b5193082a8d5b0c4856c7937384a48136c5de",
        88_245_200,
        "dca70548ecd7b03ffba6172c4db403014511b5ee6073f9fca72ba9e6e602a25d",
        f"and pass --backbone FOLDER/{HUB_FILE}",
    ),
    DINOV2_LARGE: PublishedWeights(
        "f3c408e77602bb412aa65fb03dfa0d5f95cb3832",
        1_217_515_128,
        "c893d72294d4c327e631ff92f428dbc14c4f93cb5581b6c5f9d89bb5d17def27",
        "and save it as {file}. `init --speed fast` does without this network",
    ),
}


def get_cache_directory() -> Path:
    """Return the per-user directory for downloaded weights and built ONNX graphs."""
    return cached_assets_path("camtrap-al", "networks")


def fetch_published_weights(name: str) -> Path:
    """Return the weights file of `name`, a key of `PUBLISHED_WEIGHTS`, downloading it if needed."""
    published = PUBLISHED_WEIGHTS[name]
    cached_path = try_to_load_from_cache(f"timm/{name}", HUB_FILE, revision=published.revision)
    if isinstance(cached_path, str):
        return Path(cached_path)
    file = get_cache_directory() / f"{name}.safetensors"
    if file.is_file():
        return file
    try:
        with FileLock(file.with_suffix(".lock")):
            if not file.is_file():
                _download_weights(name, file)
    except Exception as error:  # the hub client raises many unrelated types
        raise UserError(
            f"Cannot download {name} ({published.size / 1e6:,.0f} MB): "
            f"{describe_download_error(error)} Or download {HUB_FILE} from "
            f"https://huggingface.co/timm/{name} on another computer "
            f"{published.offline_hint.format(file=file)}."
        ) from error
    return file


def describe_download_error(error: Exception) -> str:
    """Return the cause of the hub client's `error` and a hint, as full sentences."""
    retry = "Run the same command again to resume."
    if not isinstance(error, HfHubHTTPError):
        return f"{getattr(error, 'strerror', None) or type(error).__name__}. {retry}"
    status = error.response.status_code
    cause = f"the server answered HTTP {status} {error.response.reason_phrase}."
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return f"{cause} Set HF_TOKEN to an access token that may read it, or unset an expired one."
    if status == HTTPStatus.NOT_FOUND:
        return f"{cause} Check the model's name, and HF_ENDPOINT if it is set."
    return f"{cause} It may be busy, so wait a few minutes. {retry}"


def _download_weights(name: str, file: Path) -> None:
    if constants.HF_HUB_OFFLINE:
        raise OSError(0, "HF_HUB_OFFLINE is set")
    published, partial_file = PUBLISHED_WEIGHTS[name], file.with_suffix(".partial")
    with partial_file.open("ab") as stream:
        if stream.tell() < published.size:
            http_get(
                hf_hub_url(f"timm/{name}", HUB_FILE, revision=published.revision),
                stream,
                headers=build_hf_headers(),
                resume_size=stream.tell(),
                expected_size=published.size,
                displayed_filename=name,
            )
    with partial_file.open("rb") as stream:
        is_valid = hashlib.file_digest(stream, "sha256").hexdigest() == published.sha256
    if not is_valid:
        partial_file.unlink()
        raise OSError(0, "what arrived was not the published file")
    partial_file.replace(file)
