"""The precision guarantee of accepted labels: its setting and its description."""

from camtrap_al.domain.annotation import EMPTY, Scope
from camtrap_al.domain.errors import UserError
from camtrap_al.statistics.acceptance.strata import TOTAL_ALPHA
from camtrap_al.storage.project import Project
from camtrap_al.storage.state import StateKey

PRECISION = StateKey("precision", float, 0.95)  # the most recently requested value
MIN_PRECISION = 0.5


def require_precision(precision: float) -> None:
    """Raise UserError unless `precision` is in [MIN_PRECISION, 1)."""
    if not MIN_PRECISION <= precision < 1:
        raise UserError(f"--precision runs from {MIN_PRECISION} to below 1, for example 0.95.")


def set_precision(project: Project, precision: float) -> None:
    """Store `precision` for `project`, and delete the certificates of a lower precision."""
    require_precision(precision)
    acceptance = project.acceptance
    with project.write_transaction():
        project.state[PRECISION] = precision
        acceptance.delete_certificates(
            certificate.id
            for certificate in acceptance.list_certificates()
            if certificate.precision < precision
        )


def describe_guarantee(project: Project) -> list[str]:
    """Return sentences that state the guarantee of `project`; none if nothing is accepted."""
    certificates = [
        certificate
        for certificate in project.acceptance.list_certificates()
        if certificate.is_valid
    ]
    sentences = []
    for scope in Scope:
        if in_scope := [certificate for certificate in certificates if certificate.scope == scope]:
            precision = min(certificate.precision for certificate in in_scope)
            accepted_count = sum(certificate.accepted_count for certificate in in_scope)
            sentences.append(
                f"Of the {accepted_count:,} {scope}s accepted, at least "
                f"{100 * precision:g}% in every class are right ({1 - TOTAL_ALPHA:.0%} confidence)."
            )
        if empty_certificates := [
            certificate for certificate in in_scope if certificate.species == EMPTY
        ]:
            max_error_count = sum(certificate.max_error_count for certificate in empty_certificates)
            accepted_count = sum(certificate.accepted_count for certificate in empty_certificates)
            sentences.append(
                f"Animals lost as `empty`: in at most {max_error_count:,} of "
                f"the {accepted_count:,} {scope}s accepted as empty."
            )
    return sentences
