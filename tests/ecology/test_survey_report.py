"""The content, filters and privacy rules of the survey report."""

import pytest

from camtrap_al.domain.annotation import Scope
from camtrap_al.storage.acceptance import AuditStage, CertifiedClass, StoredAudit
from tests.projects import read_rows, write_rows


def accept_empty_media(survey, max_errors):
    """Accept every empty image of `survey` under a certificate that allows `max_errors`."""
    media_ids = [
        media_id for media_id, name in enumerate(survey.true_labels.values(), 1) if name == "empty"
    ]
    certified = CertifiedClass("empty", 0.9, len(media_ids), len(media_ids) // 3, max_errors, 57, 2)
    with survey.open_project() as project, project.write_transaction():
        project.acceptance.revoke_all_certificates()
        audit = project.acceptance.open_audit(
            StoredAudit(0, Scope.BURST, 0.8, 0.05, "", 0, AuditStage.NEW)
        )
        project.acceptance.add_certificate(
            audit.id, 0, certified, ((media_id, 0.97) for media_id in media_ids), ()
        )


def test_certified_error_bound_widens_intervals_and_appears_in_methods(survey, cli, tmp_path):
    survey.record_true_labels(
        [path for path, name in survey.true_labels.items() if name != "empty"]
    )
    rows = [
        {"camera": f"cam0{number}", "start": "2025-04-23", "end": "2025-05-02", "timezone": "UTC+2"}
        | {"latitude": 51 + number / 100, "longitude": 5 + number % 2 / 50}
        for number in range(1, 6)
    ]
    cli("deployments", write_rows(tmp_path / "d.csv", rows))
    rows_by_bound = {}
    for max_errors in (0, 8):
        accept_empty_media(survey, max_errors)
        rows_by_bound[max_errors] = cli("report", "--out", tmp_path / "r.html", "--json").json[
            "species"
        ]
    for exact, widened in zip(rows_by_bound[0], rows_by_bound[8], strict=True):
        assert exact["rate_per_100_nights"] == widened["rate_per_100_nights"] == 2 * exact["events"]
        assert exact["rate_high"] < widened["rate_high"]
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "after 57 blind random checks, of which 2 disagreed" in page
    assert "at least 80% of the accepted labels" in page
    assert 'class="warning"' not in page
    assert "The sites by their coordinates" in page
    assert {row["time"] for row in read_rows(tmp_path / "r-tables/overlap.csv")} == {"clock", "sun"}


@pytest.fixture
def run_report(survey, cli, tmp_path):
    """Return a function that runs `report` on the labelled survey and returns (result, HTML)."""
    survey.record_true_labels(list(survey.true_labels))

    def run_with_options(*options):
        run = cli("report", "--out", tmp_path / "r.html", *options)
        return run, (tmp_path / "r.html").read_text("utf-8")

    return run_with_options


def test_species_filter_does_not_change_survey_totals(run_report, tmp_path):
    def read_tables(*names):
        return [read_rows(tmp_path / f"r-tables/{name}.csv") for name in names]

    assert "part of the survey" not in run_report()[1]
    events, *expected_tables = read_tables("events", "sites", "accumulation")
    fox_count = sum(event["species"] == "fox" for event in events)
    _, page = run_report("--species", "Fox")
    assert "only part of the survey (species: fox)" in page
    assert "<dd>1 of 4</dd>" in page and f"<dd>{fox_count} of {len(events)}</dd>" in page
    assert f"This gave {len(events)} events of 4 species, including {fox_count} of" in page
    assert read_tables("sites", "accumulation") == expected_tables


@pytest.mark.parametrize(
    ("option", "value", "label"),
    [("--site", "cam01", "sites"), ("--camera", "cam02", "cameras"), ("--to", "2025-05-01", "to")],
)
def test_filter_is_named_in_the_page_and_the_terminal(run_report, option, value, label):
    run, page = run_report(option, value)
    expected = f"only part of the survey ({label}: {value})"
    assert expected in run.stderr
    assert page.count(expected) == 2  # the heading and the methods


def test_page_states_the_scope_of_the_interval(run_report):
    assert "variation between the 5 sites" in run_report()[1]
    _, page = run_report("--site", "cam01", "--site", "cam02")
    assert "apply only to the 2 sites surveyed" in page and "widened" not in page


def test_sensitive_species_is_withheld_or_shown_with_rounded_coordinates(run_report, cli, tmp_path):
    rows = [
        {"camera": f"cam0{number}", "start": "2025-04-23", "end": "2025-05-02"}
        | {"latitude": 51.21234, "longitude": 5.34123}
        for number in range(1, 6)
    ]
    cli("deployments", write_rows(tmp_path / "d.csv", rows))
    cli("species", "sensitive", "fox")
    run, page = run_report()
    assert "Left out as sensitive: 'fox'. Add --round-sensitive" in run.stderr
    assert "Sensitive species are withheld" in page and 'title="fox"' not in page

    _, page = run_report("--round-sensitive")
    assert 'title="fox"' in page and 'alt="deer"' in page
    assert 'alt="fox"' not in page and "The sites by their coordinates" not in page
    sites = read_rows(tmp_path / "r-tables/sites.csv")
    assert {(site["latitude"], site["longitude"]) for site in sites} == {("51.2", "5.3")}
    assert "contradict" in cli.expect_error("report", "--round-sensitive", "--with-sensitive")


def test_representative_images_are_selected_only_from_media_in_events(
    survey, run_report, cli, tmp_path
):
    counted_path = next(path for path, name in survey.true_labels.items() if name == "fox")
    assert counted_path.startswith("cam01/")
    rows = [{"camera": "cam01", "start": "2025-04-23", "end": "2025-05-03"}]
    rows += [
        {"camera": f"cam0{number}", "start": "2025-04-01", "end": "2025-04-02"}
        for number in range(2, 6)
    ]
    cli("deployments", write_rows(tmp_path / "d.csv", rows))
    assert 'alt="fox"' in run_report()[1]
    (
        survey.media_root / "cam01"
    ).unlink()  # only the photos outside the deployments are now readable
    (survey.media_root / "cam01").mkdir()
    assert 'alt="fox"' not in run_report()[1]


def test_species_filter_has_no_note_on_other_sensitive_species(run_report, cli):
    cli("species", "sensitive", "fox")
    assert "Left out as sensitive" not in run_report("--species", "deer")[0].stderr
