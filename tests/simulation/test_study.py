"""Running, resuming and reporting a simulation."""

import csv
import math
import re
import shutil
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.stats import entropy
from sklearn.metrics import accuracy_score, f1_score, log_loss
from vendi_score import vendi

from camtrap_al.domain.errors import UserError
from camtrap_al.domain.policy import PolicyName
from camtrap_al.learning.config import DEFAULT_CONFIG, ModelConfig
from camtrap_al.learning.policies.registry import run_policy
from camtrap_al.reports.simulation import write_simulation_report
from camtrap_al.simulation import runner
from camtrap_al.simulation.replay import Split, replay_campaign
from camtrap_al.simulation.settings import Campaign, StudyDesign
from camtrap_al.simulation.study import run_simulation
from tests.simulation.clusters import make_clusters, train_classifier

VIG, MARGIN, RANDOM = PolicyName.VIG, PolicyName.MARGIN, PolicyName.RANDOM
QUICK_DESIGN = StudyDesign((MARGIN, RANDOM), batch=8, budget=20, repeats=2, sweeps=False)
MARKUP_LABEL = "<script>$x$</script>"


def run_compared(dataset, settings, directory, jobs=1, config=DEFAULT_CONFIG):
    """Return the runs of the compared policies, and the number of them that were reused."""
    completed = []
    runs = runner.run_campaigns(
        dataset,
        settings,
        settings.compared_campaigns,
        directory,
        jobs=jobs,
        config=config,
        progress=lambda total: nullcontext(lambda: completed.append(total)),
    )
    return list(runs.values()), len(runs) * settings.repeats - len(completed)


def read_rows(file):
    with file.open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("study")
    Image.new("RGB", (64, 48), "green").save(output_directory / "photo.jpg")
    dataset = make_clusters()
    dataset = replace(
        dataset,
        labels=np.where(dataset.labels == "empty", MARKUP_LABEL, dataset.labels),
        files=[replace(dataset.files[0], file=output_directory / "photo.jpg")]
        * len(dataset.labels),
    )
    settings = replace(QUICK_DESIGN, policies=(VIG, MARGIN, RANDOM), sweeps=True)
    results = run_simulation(dataset, settings, output_directory, jobs=1)
    write_simulation_report(output_directory / "report.html", results)
    return results, output_directory


def test_curves_have_one_row_per_policy_repeat_and_round(study):
    actual = [
        (row["policy"], row["repeat"], row["labels"]) for row in read_rows(study[1] / "curves.csv")
    ]
    assert actual == [
        (policy, repeat, labels)
        for policy in ("vig", "margin", "random")
        for repeat in "01"
        for labels in ("8", "16", "20")
    ]


def test_sweeps_vary_batch_size_and_order(study):
    swept = {(int(row["batch"]), float(row["q"])) for row in read_rows(study[1] / "sweeps.csv")}
    assert swept == {(8, 1), (10, 1), (20, 1), (8, 0.5), (8, 2), (8, math.inf)}


def test_report_is_self_contained_and_escapes_labels(study):
    html = (study[1] / "report.html").read_text(encoding="utf-8")
    sources = re.findall(r'(?:src|href)="([^,]*),', html)
    assert sources.count("data:image/svg+xml;base64") == 9
    assert sources.count("data:image/jpeg;base64") == 10
    assert len(sources) == 19
    assert "<script" not in html and "&lt;script&gt;$x$" in html
    assert 'class="warning"' not in html


def test_policy_results_match_curves_file(study):
    results, output_directory = study
    f1 = np.array(
        [float(row["macro_f1"]) for row in read_rows(output_directory / "curves.csv")]
    ).reshape(3, 2, 3)
    margin = next(result for result in results.rank_policies() if result.policy == MARGIN)
    differences = (f1[1] - f1[0]).mean(1)
    assert margin.mean_macro_f1.mean == pytest.approx(f1[1].mean(), abs=1e-5)
    assert margin.difference.mean == pytest.approx(differences.mean(), abs=1e-5)
    assert margin.difference.error == pytest.approx(np.ptp(differences) / 2, abs=1e-5)


def test_report_handles_single_repeat_per_image_split_and_missing_files(tmp_path):
    dataset = replace(make_clusters(), groups=np.arange(240))
    (tmp_path / "sweeps.csv").write_text("of an earlier simulation")
    results = run_simulation(dataset, replace(QUICK_DESIGN, repeats=1, budget=8), tmp_path, jobs=1)
    write_simulation_report(tmp_path / "report.html", results)
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "frames of one burst in both" in html and "cannot be read now" in html
    assert "±" not in html
    assert not (tmp_path / "sweeps.csv").exists()


def test_metrics_match_reference_implementations():
    dataset = make_clusters(spread=2)
    split = Split.from_dataset(dataset, 0.3, seed=1)
    run = replay_campaign(split, Campaign(RANDOM, RANDOM, 20), 60, {})
    selected_rows = np.searchsorted(split.pool_rows, run.picks)
    classifier = train_classifier(
        split.learner, {row: split.pool_labels[row] for row in selected_rows}
    )
    probabilities = classifier.predict_burst_proba(split.test_inputs, split.test_bursts)
    truth, predicted = split.test_labels, np.array(classifier.species)[probabilities.argmax(1)]
    last = {name: values[-1] for name, values in run.curve.items()}
    assert 0.3 < last["accuracy"] < 1
    assert last["accuracy"] == pytest.approx(accuracy_score(truth, predicted))
    assert last["macro_f1"] == pytest.approx(f1_score(truth, predicted, average="macro"))
    loss = log_loss(truth, probabilities, labels=classifier.species)
    assert last["cross_entropy"] == pytest.approx(loss, rel=0.01)
    counts = np.unique(dataset.labels[run.picks], return_counts=True)[1]
    assert last["label_entropy"] == pytest.approx(entropy(counts))
    for count, score in zip(run.curve["labels"], run.curve["vendi_score"], strict=True):
        features = split.learner.get_features(selected_rows[:count]).astype(float)
        assert score == pytest.approx(vendi.score_K(features @ features.T), rel=1e-4)
    assert all(dataset.labels[example.row] == example.predicted for example in run.best)
    assert dataset.labels[run.worst[0].row] != run.worst[0].predicted


def test_selected_indices_are_independent_of_test_set(tmp_path):
    dataset, settings = make_clusters(), replace(QUICK_DESIGN, policies=(VIG,), repeats=1)
    test_rows = dataset.split_rows(0.3, seed=0)[1]
    labels, values = dataset.labels.copy(), dataset.embeddings.frame_embeddings.copy()
    labels[test_rows], values[test_rows] = "lynx", -values[test_rows]
    [[before]], _ = run_compared(dataset, settings, tmp_path)
    [[after]], _ = run_compared(
        replace(
            dataset, labels=labels, embeddings=replace(dataset.embeddings, frame_embeddings=values)
        ),
        settings,
        tmp_path,
    )
    assert before.picks == after.picks
    assert len(set(before.picks)) == 20 and not set(before.picks) & set(test_rows)
    assert before.curve["accuracy"] != after.curve["accuracy"]


def test_first_batch_option_shares_cold_start_policy(tmp_path):
    settings = replace(QUICK_DESIGN, policies=(VIG, RANDOM), repeats=1)
    ([vig], [random]), _ = run_compared(make_clusters(), settings, tmp_path)
    assert vig.picks[:8] != random.picks[:8]
    ([shared_vig], [random]), reused_count = run_compared(
        make_clusters(), replace(settings, first_batch=VIG), tmp_path
    )
    assert shared_vig == vig and reused_count == 1
    assert vig.picks[:8] == random.picks[:8] and vig.picks != random.picks


def test_saved_runs_are_reused_unless_corrupt_or_inputs_change(tmp_path):
    dataset = make_clusters()
    first, reused_count = run_compared(dataset, QUICK_DESIGN, tmp_path)
    assert reused_count == 0
    assert run_compared(dataset, QUICK_DESIGN, tmp_path) == (first, 4)
    next(tmp_path.glob("*.json")).write_text('{"curve": ')
    assert run_compared(dataset, replace(QUICK_DESIGN, repeats=3), tmp_path)[1] == 3
    for overrides in ({"budget": 16}, {"batch": 10}, {"test_share": 0.4}, {"seed": 7}):
        assert run_compared(dataset, replace(QUICK_DESIGN, **overrides), tmp_path)[1] == 0

    ablated, reused_count = run_compared(
        dataset, QUICK_DESIGN, tmp_path, config=ModelConfig(dimensions=4)
    )
    assert reused_count == 0 and ablated[0][0].curve != first[0][0].curve

    def reverse_field(value, field):
        return replace(value, **{field: getattr(value, field)[::-1]})

    for field in ("labels", "groups"):
        assert run_compared(reverse_field(dataset, field), QUICK_DESIGN, tmp_path)[1] == 0
    for field in ("frame_embeddings", "bursts"):
        changed = replace(dataset, embeddings=reverse_field(dataset.embeddings, field))
        assert run_compared(changed, QUICK_DESIGN, tmp_path)[1] == 0


def test_parallel_runs_equal_serial_runs(tmp_path):
    serial, _ = run_compared(make_clusters(), QUICK_DESIGN, tmp_path / "runs")
    shutil.rmtree(tmp_path / "runs")
    parallel, _ = run_compared(make_clusters(), QUICK_DESIGN, tmp_path / "runs", jobs=2)
    assert [[run.picks for run in runs] for runs in parallel] == [
        [run.picks for run in runs] for runs in serial
    ]


def test_replay_subsamples_large_pool():
    sizes = []

    def query_and_record_size(context, size):
        sizes.append(len(context.features))
        return run_policy(MARGIN, context, size)

    split = Split.from_dataset(make_clusters(), 0.3, seed=0, config=ModelConfig(max_pool_size=50))
    run = replay_campaign(split, Campaign(MARGIN, MARGIN, 10), 30, {MARGIN: query_and_record_size})
    assert len(set(run.picks)) == 30 and max(sizes) <= 50


def test_budget_above_pool_size_is_rejected_before_writing(tmp_path):
    with pytest.raises(UserError, match=r"budget of 169 .* 168 photos .* --budget 168"):
        run_simulation(make_clusters(), replace(QUICK_DESIGN, budget=169), tmp_path / "out")
    assert not (tmp_path / "out").exists()
    [[run]], _ = run_compared(
        make_clusters(), StudyDesign((MARGIN,), 100, 168, repeats=1), tmp_path
    )
    assert len(set(run.picks)) == 168
