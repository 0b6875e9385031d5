"""Tests of embedding on a real Dask cluster of two processes on loopback."""

import shutil
import socket
import sys
from contextlib import contextmanager

import psutil
import pytest
from distributed import Client, LocalCluster

from camtrap_al.domain.embedding import Speed
from camtrap_al.domain.embedding_tasks import EmbeddingTask
from camtrap_al.domain.errors import UserError
from camtrap_al.embedding.backbone import build_embedding_config
from camtrap_al.embedding.pipeline import EmbeddingPipeline
from camtrap_al.storage.project import Project

pytestmark = pytest.mark.slow


def create_local_cluster(worker_count, **options):
    return LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        **options,
    )


@pytest.fixture(scope="module")
def cluster():
    with create_local_cluster(2) as local_cluster:
        yield local_cluster


def read_embeddings(project_directory):
    """Return both stages' embeddings. Crops are read by id, as their file order varies."""
    with Project(project_directory) as project:
        store, ids = project.embeddings, project.embeddings.list_crop_ids()
        crop_bytes = store.read_crop_embeddings(ids).tobytes() if len(ids) else None
        return store.file.name, store.file.read_bytes(), ids.tolist(), crop_bytes


@pytest.fixture
def root(sample_files, tmp_path):
    """A media root with one card, which includes an unreadable file."""
    card = shutil.copytree(sample_files[0].parent, tmp_path / "photos" / "card")
    (card / "EMPTY.JPG").touch()
    return card.parent


def test_cluster_embeddings_equal_local_embeddings(cli, cluster, root):
    cli("init", root)
    expected = read_embeddings(cli.project_directory), cli("status", "--json").json
    assert expected[0][2]
    shutil.rmtree(cli.project_directory)
    cli("init", root, "--scheduler", cluster.scheduler_address)
    assert (read_embeddings(cli.project_directory), cli("status", "--json").json) == expected
    next(cli.project_directory.rglob("close-up-*")).unlink()
    cli("add", "--scheduler", cluster.scheduler_address)
    assert read_embeddings(cli.project_directory) == expected[0]


def test_worker_without_file_access_aborts_run(cluster, small_backbone, root, monkeypatch):
    monkeypatch.chdir(root)  # the relative path then resolves only in this process
    task = EmbeddingTask(1, next(root.rglob("IMG*")).relative_to(root))
    config = build_embedding_config(str(small_backbone), Speed.FAST)
    with pytest.raises(UserError, match="Mount the photo folder at the same path"):
        list(EmbeddingPipeline(config, cluster.scheduler_address).embed_bursts([[task]]))


def test_killed_worker_loses_no_embeddings(cli, cluster, small_backbone, sample_files, monkeypatch):
    arguments = ("init", sample_files[0].parents[3], "--backbone", small_backbone)
    cli(*arguments)
    expected, killed = read_embeddings(cli.project_directory), []
    shutil.rmtree(cli.project_directory)

    @contextmanager
    def kill_worker_on_first_result(title, total):
        def advance_progress():
            if title == "Embedding" and not killed:
                with Client(cluster, set_as_default=False) as client:
                    task_counts = client.run(lambda dask_worker: len(dask_worker.state.tasks))
                    busiest = max(task_counts, key=task_counts.get)
                    pids = client.run(lambda: psutil.Process().pid)
                psutil.Process(pids[busiest]).kill()
                killed.append(task_counts[busiest])

        yield advance_progress

    monkeypatch.setattr("camtrap_al.cli.ingestion.show_progress", kill_worker_on_first_result)
    cli(*arguments, "--scheduler", cluster.scheduler_address)
    assert killed[0] > 0
    assert read_embeddings(cli.project_directory) == expected


def test_scheduler_shutdown_raises_user_error(small_backbone, sample_files):
    config = build_embedding_config(str(small_backbone), Speed.FAST)
    with create_local_cluster(1, processes=False, protocol="tcp") as stopping_cluster:
        results = EmbeddingPipeline(config, stopping_cluster.scheduler_address).embed_bursts(
            [EmbeddingTask(media_id, sample_files[0])] for media_id in range(500)
        )
        next(results)
    with pytest.raises(UserError, match="run the same command again"):
        list(results)


def test_scheduler_without_workers_times_out(small_backbone, sample_files, monkeypatch):
    monkeypatch.setattr("camtrap_al.embedding.cluster.WORKER_TIMEOUT_SECONDS", 0.2)
    config = build_embedding_config(str(small_backbone), Speed.FAST)
    with create_local_cluster(0) as empty_cluster, pytest.raises(UserError, match="has no workers"):
        list(
            EmbeddingPipeline(config, empty_cluster.scheduler_address).embed_bursts(
                [[EmbeddingTask(1, sample_files[0])]]
            )
        )


def test_missing_scheduler_or_dask_leaves_project_unchanged(cli, small_backbone, root, monkeypatch):
    monkeypatch.setattr("camtrap_al.embedding.cluster.CONNECT_TIMEOUT_SECONDS", 0.3)
    cli("init", root, "--backbone", small_backbone)
    shutil.copytree(root / "card", root / "new card")
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        arguments = ("add", "--scheduler", address)
        assert "No Dask scheduler answers" in cli.expect_error(*arguments)
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert "needs Dask" in cli.expect_error(*arguments)
