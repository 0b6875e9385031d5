"""Run campaigns in parallel, saving each finished run so that a simulation can resume."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import msgspec
from joblib import Parallel, cpu_count, delayed

import camtrap_al
from camtrap_al.atomic import write_atomically
from camtrap_al.domain.errors import UserError
from camtrap_al.learning.config import DEFAULT_CONFIG, ModelConfig
from camtrap_al.learning.policies.base import Policy
from camtrap_al.simulation.dataset import SimulationDataset
from camtrap_al.simulation.replay import Run, Split, replay_campaign
from camtrap_al.simulation.settings import Campaign, StudyDesign

MAX_DEFAULT_JOBS = 8
_SOURCE_PATTERNS = ("learning/**/*.py", "statistics/metrics.py", "simulation/*.py")

# Takes the run count and returns a context manager that yields a callback for each finished run.
RunProgress = Callable[[int], AbstractContextManager[Callable[[], object]]]


def ignore_progress(run_count: int) -> AbstractContextManager[Callable[[], object]]:
    """Return a `RunProgress` context that reports nothing."""
    return nullcontext(lambda: None)


def run_campaigns(
    dataset: SimulationDataset,
    settings: StudyDesign,
    campaigns: Sequence[Campaign],
    directory: Path,
    *,
    jobs: int | None = None,
    progress: RunProgress = ignore_progress,
    external_policies: Mapping[str, Policy] | None = None,
    config: ModelConfig = DEFAULT_CONFIG,
) -> dict[Campaign, list[Run]]:
    """Return the runs of each of `campaigns`, one per split, using `jobs` worker processes.

    The learner uses `config`. Runs that are saved in `directory` with the same inputs are reused.
    Raises `UserError` if the budget exceeds a pool.
    """
    _require_budget_in_pool(dataset, settings)
    key_parts = [
        _compute_code_digest(),
        dataset.fingerprint,
        settings.test_share,
        settings.budget,
        config,
    ]
    files = {
        (seed, campaign): directory / _build_file_name(campaign, seed, key_parts)
        for seed in settings.split_seeds
        for campaign in campaigns
    }
    missing = [key for key, file in files.items() if _read_run(file) is None]

    def iter_tasks() -> Iterator[object]:
        split = None
        for seed, campaign in missing:
            if split is None or split.seed != seed:
                split = Split.from_dataset(dataset, settings.test_share, seed, config)
            file = files[seed, campaign]
            yield delayed(_replay_to_file)(
                file, split, campaign, settings.budget, external_policies or {}
            )

    if missing:
        directory.mkdir(parents=True, exist_ok=True)
        worker_count = min(
            jobs or min(cpu_count(only_physical_cores=True), MAX_DEFAULT_JOBS), len(missing)
        )
        with progress(len(missing)) as advance:
            for _ in Parallel(worker_count, return_as="generator_unordered", batch_size=1)(
                iter_tasks()
            ):
                advance()
    return {
        campaign: [
            run for seed in settings.split_seeds if (run := _read_run(files[seed, campaign]))
        ]
        for campaign in campaigns
    }


def _require_budget_in_pool(dataset: SimulationDataset, settings: StudyDesign) -> None:
    pools = (dataset.split_rows(settings.test_share, seed)[0] for seed in settings.split_seeds)
    min_pool_size = min(map(len, pools))
    if settings.budget > min_pool_size:
        raise UserError(
            f"A budget of {settings.budget:,} labels is beyond the pool, which has "
            f"{min_pool_size:,} photos once the test set is taken out. "
            f"Use --budget {min_pool_size} or less."
        )


def _compute_code_digest() -> str:
    """Return a digest of the source code that affects a run, to invalidate saved runs."""
    package = Path(camtrap_al.__file__).parent
    sources = (
        file.read_bytes() for pattern in _SOURCE_PATTERNS for file in sorted(package.glob(pattern))
    )
    return hashlib.sha256(b"".join(sources)).hexdigest()


def _build_file_name(campaign: Campaign, seed: int, key_parts: Sequence[object]) -> str:
    digest = hashlib.sha256(
        msgspec.json.encode([campaign, str(campaign.q), *key_parts])
    ).hexdigest()
    return f"{campaign.policy}-{seed}-{digest[:16]}.json"


def _replay_to_file(
    file: Path,
    split: Split,
    campaign: Campaign,
    budget: int,
    external_policies: Mapping[str, Policy],
) -> None:
    run = replay_campaign(split, campaign, budget, external_policies)
    with write_atomically(file) as temporary_path:
        temporary_path.write_bytes(msgspec.json.encode(run))


def _read_run(file: Path) -> Run | None:
    """Return the run saved in `file`, or None if it is missing or corrupt."""
    try:
        return msgspec.json.decode(file.read_bytes(), type=Run)
    except FileNotFoundError, msgspec.DecodeError:
        return None
