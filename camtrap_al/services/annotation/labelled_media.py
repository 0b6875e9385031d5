"""Find the media whose labels match a species predicate, for example to detect people."""

from collections.abc import Callable, Collection

from camtrap_al.services.annotation.species import RenameMap
from camtrap_al.storage.media_contents import find_named_media
from camtrap_al.storage.project import Project


def find_labelled_media(
    project: Project, predicate: Callable[[str], bool], media_ids: Collection[int] | None = None
) -> set[int]:
    """Return the `media_ids` labelled with a name that `predicate` matches. None means all.

    Current labels, accepted labels and open second opinions count. A rename rewrites only current
    labels, so `predicate` gets each name's latest spelling.
    """
    renames = RenameMap.from_project(project)
    return find_named_media(
        project.db, lambda name: predicate(renames.resolve_name(name)), media_ids
    )
