"""The text of the survey report: its methods paragraphs and caveats."""

from camtrap_al.domain.annotation import Source
from camtrap_al.formats.analysis.events import describe_independence_rule
from camtrap_al.services.export.survey_statistics import MIN_EVENTS_FOR_ACTIVITY, SurveyStatistics
from camtrap_al.statistics.acceptance.strata import TOTAL_ALPHA
from camtrap_al.statistics.ecology.activity import MIN_EVENTS_FOR_DELTA_4
from camtrap_al.statistics.ecology.rates import MIN_SITES_FOR_DISPERSION


def format_period(statistics: SurveyStatistics) -> str:
    """Return the first and last day of camera operation in `statistics` as text."""
    first, *_, last = statistics.operation.days * 2
    return f"{first.day} {first:%B %Y} to {last.day} {last:%B %Y}"


def describe_methods(statistics: SurveyStatistics) -> list[str]:
    """Return the paragraphs on effort, labelling and analysis for `statistics`."""
    return [
        " ".join(describe_section(statistics))
        for describe_section in (_describe_effort, _describe_labelling, _describe_analysis)
    ]


def describe_selection(statistics: SurveyStatistics) -> list[str]:
    """Return a sentence that names each filter in `statistics`, or no sentence without filters."""
    selection = statistics.selection
    filters = {
        "species": ", ".join(selection.species),
        "sites": ", ".join(selection.sites),
        "cameras": ", ".join(selection.cameras),
        "from": selection.first_day,
        "to": selection.last_day,
    }
    description = "; ".join(f"{name}: {value}" for name, value in filters.items() if value)
    return [f"This report covers only part of the survey ({description})."] if description else []


def describe_intervals(statistics: SurveyStatistics) -> str:
    """Return the scope of the overall rate intervals, which depends on the site count."""
    site_count = len(statistics.operation.names)
    if site_count >= MIN_SITES_FOR_DISPERSION:
        return (
            f"The overall intervals are widened by the variation between the {site_count:,} sites, "
            "so they apply to the area sampled, and are wide for a species seen mostly at a few."
        )
    return (
        f"The overall intervals apply only to the {_format_count(site_count, 'site')} surveyed, "
        "not to the surrounding area: estimating the variation between sites needs at least "
        f"{MIN_SITES_FOR_DISPERSION}."
    )


def list_caveats(statistics: SurveyStatistics) -> list[str]:
    """Return a warning for each limitation of `statistics`, such as unlabelled media."""
    log, caveats = statistics.event_log, describe_selection(statistics)
    if statistics.withheld_sensitive_species:
        caveats.append("Sensitive species are withheld, and no total or curve counts them.")
    if unlabelled_count := log.media_counts[None]:
        caveats.append(
            f"Labelling is unfinished: {unlabelled_count:,} of {log.media_counts.total():,} "
            "photos have no label yet. Counts are minimums, and the upper limits allow for "
            "every unlabelled burst."
        )
    if log.media_counts[Source.MODEL]:
        predicted_count = int(statistics.counts.predicted[:, : len(statistics.species)].sum())
        caveats.append(
            f"{predicted_count:,} of {len(statistics.events):,} events rest on the model's "
            "unchecked guesses. The intervals allow for every guess to be wrong."
        )
    excluded_count = log.undated_count + log.out_of_deployment_counts.total()
    if excluded_count > log.media_counts.total() / 20:
        caveats.append(
            f"{excluded_count:,} photos have no time or lie outside their camera's deployments or "
            "in an outage, and are left out. Events and species may be missing."
        )
    if inferred_cameras := {
        deployment.camera for deployment in statistics.deployments if not deployment.stated
    }:
        caveats.append(
            f"No deployment dates were given for {_format_count(len(inferred_cameras), 'camera')}, "
            "so effort runs from the first photo's day to the last. "
            "Rates may therefore be too high."
        )
    if reset_cameras := statistics.reset_clock_cameras.intersection(
        statistics.deployments.by_camera
    ):
        caveats.append(
            f"The clock of {_format_count(len(reset_cameras), 'camera')} was reset and has not "
            "been corrected, so some dates and times of day are wrong."
        )
    return caveats


def _describe_effort(statistics: SurveyStatistics) -> list[str]:
    deployments, log = statistics.deployments, statistics.event_log
    sentences = [
        *describe_selection(statistics),
        f"From {format_period(statistics)}, "
        f"{_format_count(len(deployments.by_camera), 'camera')} at "
        f"{_format_count(len(deployments.by_site), 'site')} ran for "
        f"{statistics.operation.trap_nights.sum():,.0f} trap-nights and took "
        f"{_format_count(log.media_counts.total(), 'photo')}.",
        "A trap-night is 24 hours in which at least one camera of a site was running.",
    ]
    if statistics.outage_nights:
        sentences.append(
            f"This excludes {statistics.outage_nights:,.0f} trap-nights lost to outages."
        )
    exclusions = [
        f"{_format_count(media_count, 'photo')} {reason}"
        for media_count, reason in (
            (log.out_of_deployment_counts.total(), "from outside a deployment or during an outage"),
            (log.undated_count, "without a time"),
        )
        if media_count
    ]
    if exclusions:
        sentences.append(f"The analysis leaves out a further {' and '.join(exclusions)}.")
    return sentences


def _describe_labelling(statistics: SurveyStatistics) -> list[str]:
    media_counts, certificates = statistics.event_log.media_counts, statistics.certificates
    sentences = [
        f"People labelled {_format_count(media_counts[Source.HUMAN], 'photo')}, "
        "singly or a burst at a time."
    ]
    if media_counts[Source.ACCEPTED]:
        sample_size = sum(certificate.sample_count for certificate in certificates)
        error_count = sum(certificate.error_count for certificate in certificates)
        precision = min(certificate.precision for certificate in certificates)
        sentences += [
            f"For another {media_counts[Source.ACCEPTED]:,}, the label of camtrap-al's classifier "
            f"was accepted after {_format_count(sample_size, 'blind random check')}, of "
            f"which {error_count:,} disagreed with it.",
            f"With {1 - TOTAL_ALPHA:.0%} confidence, at least {100 * precision:g}% of the accepted "
            "labels of every class are right.",
        ]
    if media_counts[Source.MODEL]:
        sentences.append(
            f"{_format_count(media_counts[Source.MODEL], 'photo')} carry a model's unchecked guess."
        )
    if media_counts[None]:
        sentences.append(f"There is no label yet for {_format_count(media_counts[None], 'photo')}.")
    withheld = {
        "people and vehicles": statistics.people_withheld,
        "sensitive species": bool(statistics.withheld_sensitive_species),
    }
    if categories := " and of ".join(name for name, is_withheld in withheld.items() if is_withheld):
        sentences.append(f"Records of {categories} are withheld from this report.")
    return sentences


def _describe_analysis(statistics: SurveyStatistics) -> list[str]:
    events = _format_count(statistics.all_event_count, "event")
    totals = f"{events} of {len(statistics.all_species):,} species"
    if statistics.selection.species:
        totals += f", including {len(statistics.events):,} of the selected species"
    sentences = [
        describe_independence_rule(statistics.options),
        f"This gave {totals}.",
        "Rates are events per 100 trap-nights, with 95% Poisson intervals.",
        describe_intervals(statistics),
    ]
    if statistics.event_log.media_counts[Source.ACCEPTED]:
        sentences.append(
            "Each interval also allows for false and missed events from the largest number of "
            "wrong accepted labels that the checks permit."
        )
    sentences.append(
        "Rates and naive occupancy, the share of sites with an event, are not corrected for "
        "imperfect detection."
    )
    if statistics.clock_time_activity:
        sentences.append(
            f"For species with {MIN_EVENTS_FOR_ACTIVITY} events or more, daily activity was "
            "estimated with a von Mises kernel, and overlap with Δ₁, or with Δ₄ where both species "
            f"had {MIN_EVENTS_FOR_DELTA_4} events or more (Ridout and Linkie 2009)."
        )
    if statistics.sun_time_activity:
        sentences.append(
            "Sun time anchors each event to that day's sunrise and sunset at its site."
        )
    return sentences


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
