"""Tests of backbone loading and embedding configurations."""

import json
import shutil
from dataclasses import replace

import msgspec
import pytest
import timm
import torch
from safetensors.torch import load_file, save_file

from camtrap_al.detection.patch_detector import PatchDetector
from camtrap_al.domain.embedding import EmbeddingConfig, Speed
from camtrap_al.domain.embedding_tasks import EmbeddingTask
from camtrap_al.domain.errors import UserError
from camtrap_al.embedding.backbone import build_embedding_config, load_verified_networks
from camtrap_al.embedding.pipeline import embed_file


def test_default_weights_file_has_default_fingerprint(dinov2, fast_config, tmp_path, monkeypatch):
    save_file(dinov2.state_dict(), tmp_path / "model.safetensors")
    monkeypatch.delattr("camtrap_al.embedding.weights._load_from_hub")
    config = build_embedding_config(str(tmp_path / "model.safetensors"), Speed.FAST)
    assert config.fingerprint == fast_config.fingerprint


def test_architecture_is_inferred_from_file_name_or_config(small_backbone, tmp_path):
    torch.save(load_file(small_backbone), tmp_path / "weights.pth")
    (tmp_path / "config.json").write_text(json.dumps({"architecture": "test_resnet"}))
    named, configured = (
        build_embedding_config(str(file), Speed.FAST)
        for file in (small_backbone, tmp_path / "weights.pth")
    )
    assert named.fingerprint == configured.fingerprint
    assert (named.blocks, named.scout_size) == ((96,), None)


@pytest.mark.slow
def test_custom_backbone_embeds_patch_detector_box(embed_fast, sample_files):
    config, task = (
        build_embedding_config("resnet18.a1_in1k", Speed.FAST),
        EmbeddingTask(1, sample_files[0]),
    )
    result, (default,) = embed_file(task.file, config), embed_fast([task])
    assert config.blocks == (384, 512, 512)
    assert result.frame_embedding.shape == (384 + 2 * 512,)
    assert result.detections[0].box == pytest.approx(default.detections[0].box, abs=0.05)
    assert result.frame_embedding[384:].std() > 0


@pytest.mark.parametrize(
    ("backbone", "message"),
    [
        ("no_such_model", "neither a timm model nor a weights file"),
        ("resnet18.no_such_tag", "Choose from resnet18."),
        ("missing.pth", "no weights file"),
        ("cut.safetensors", "damaged"),
        ("resnet18.safetensors", "does not hold weights for resnet18"),
    ],
)
def test_invalid_backbone_raises_user_error(
    backbone, message, small_backbone, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cut.safetensors").write_bytes(small_backbone.read_bytes()[:5000])
    shutil.copy(small_backbone, "resnet18.safetensors")
    with pytest.raises(UserError, match=message):
        build_embedding_config(backbone, Speed.FAST)


def test_download_error_includes_offline_hint(monkeypatch):
    def raise_connection_error(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr(timm, "create_model", raise_connection_error)
    with pytest.raises(UserError, match=r"--backbone FOLDER/model\.safetensors"):
        build_embedding_config("resnet18.a1_in1k", Speed.FAST)


def test_different_configs_have_different_fingerprints(fast_config, small_backbone, tmp_path):
    PatchDetector().save(tmp_path / "detector.npz")
    configs = [
        fast_config,
        replace(fast_config, version=0),
        build_embedding_config(None, Speed.BALANCED),
        build_embedding_config(None, Speed.FAST, tmp_path / "detector.npz"),
        build_embedding_config(str(small_backbone), Speed.FAST),
    ]
    assert len({config.fingerprint for config in configs}) == len(configs)
    assert msgspec.json.decode(msgspec.json.encode(configs), type=list[EmbeddingConfig]) == configs


def test_config_with_other_version_is_rejected(fast_config):
    with pytest.raises(UserError, match="another release"):
        load_verified_networks(replace(fast_config, version=0))


def test_add_rejects_changed_weights(cli, small_backbone, sample_files, tmp_path):
    root, weights = tmp_path / "photos", shutil.copy(small_backbone, tmp_path)
    root.mkdir()
    for file in sample_files[:3]:
        shutil.copy(file, root)
    cli("init", root, "--backbone", weights)
    (embeddings_file,) = cli.project_directory.rglob("*.f16")
    before = embeddings_file.read_bytes()
    save_file(timm.create_model("test_resnet").state_dict(), weights)
    shutil.copy(sample_files[3], root)

    assert "not those that made this project's features" in cli.run_command("add").stderr
    assert embeddings_file.read_bytes() == before
    assert "Embedded 4" in cli("init", root, "--backbone", weights).stdout
    assert not embeddings_file.exists()
