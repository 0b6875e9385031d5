"""The `deployments` command."""

from pathlib import Path
from typing import Annotated

import typer

from camtrap_al.cli.terminal import (
    AsJson,
    format_command,
    format_count,
    open_project,
    print_json,
    print_list,
    print_message,
    print_result,
    print_table,
)

MAX_LISTED_SITES = 40


def deployments(
    context: typer.Context,
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="FILE",
            help="A table with camera, start and end, and optionally site, latitude, longitude, "
            "timezone and outages (Problem1_from, Problem1_to, ...). It replaces the project's "
            "deployments. Without it they are listed.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Enter or list when and where each camera ran."""
    from camtrap_al.services.export.deployments import (
        describe_ignored_columns,
        find_excluded_media,
        import_deployments,
        resolve_deployments,
    )
    from camtrap_al.statistics.ecology.effort import build_operation_matrix, count_outage_nights

    project = open_project(context)
    if file:
        import_deployments(project, file)
    with project.read_transaction():
        resolved = resolve_deployments(project)
        excluded = find_excluded_media(project, resolved.deployments)
    notes = [*(describe_ignored_columns(file) if file else []), *resolved.notes]
    sites = resolved.deployments.by_site
    trap_nights = {
        site: build_operation_matrix({site: site_deployments}).trap_nights[0]
        for site, site_deployments in sites.items()
    }
    outage_nights = {site: count_outage_nights(group) for site, group in sites.items()}
    if as_json:
        print_json(
            {
                "deployments": [deployment._asdict() for deployment in resolved.deployments],
                "trap_nights": {site: round(value, 2) for site, value in trap_nights.items()},
                "outage_nights": {site: round(value, 2) for site, value in outage_nights.items()},
                "photos_outside": excluded.outside_deployments,
                "photos_in_outages": excluded.in_outages,
                "notes": notes,
            }
        )
        return
    for message in notes:
        print_message(message)
    if not sites:
        return
    rows = [
        (
            site,
            ", ".join(dict.fromkeys(deployment.camera for deployment in site_deployments)),
            min(deployment.start for deployment in site_deployments).date(),
            max(deployment.end for deployment in site_deployments).date(),
            len(site_deployments),
            f"{trap_nights[site]:,.1f}",
            f"{outage_nights[site]:,.1f}",
        )
        for site, site_deployments in sites.items()
    ]
    title = f"The first {MAX_LISTED_SITES} sites" if len(rows) > MAX_LISTED_SITES else ""
    columns = ["site", "cameras", "from", "to", ">deployments", ">trap-nights"]
    total_outage_nights = sum(outage_nights.values())
    if total_outage_nights:
        columns.append(">lost to outages")
    print_table(columns, [row[: len(columns)] for row in rows[:MAX_LISTED_SITES]], title)
    print_result(
        f"{sum(trap_nights.values()):,.1f} trap-nights at {format_count(len(sites), 'site')}."
    )
    if total_outage_nights:
        print_result(f"That excludes {total_outage_nights:,.1f} trap-nights lost to outages.")
    for description, paths_by_camera in (
        ("outside their camera's deployments", excluded.outside_deployments),
        ("taken during an outage", excluded.in_outages),
    ):
        print_list(
            f"Photos {description}, which tables for analysis leave out",
            [
                f"{camera}: {len(paths):,}, such as {paths[0]}"
                for camera, paths in paths_by_camera.items()
            ],
        )
    if excluded.outside_deployments or excluded.in_outages:
        print_result(
            f"Check those dates, and the clocks with `{format_command(context, 'clock')}`."
        )
