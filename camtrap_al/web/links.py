"""Per-user access links. The project stores only a digest of each token."""

import hashlib
import secrets
from dataclasses import dataclass

from camtrap_al.domain.errors import UserError
from camtrap_al.domain.taxon import normalise_whitespace
from camtrap_al.services.annotation.disputes import is_expert, is_same_person
from camtrap_al.services.annotation.recording import get_current_user
from camtrap_al.storage.labels import get_utc_timestamp
from camtrap_al.storage.project import Project
from camtrap_al.storage.state import StateKey
from camtrap_al.web.permissions import User

MAX_NAME_LENGTH = 60
MAX_OWNER_TOKENS = 10


@dataclass(frozen=True)
class Link:
    """The stored record of a link: its user's name and its creation time."""

    name: str
    made_at: str


LINKS: StateKey[dict[str, Link]] = StateKey("review_links", dict[str, Link], {})  # by digest
# The owner's name in each of the latest runs, by the digest of that run's token.
OWNER_TOKENS: StateKey[dict[str, str]] = StateKey("review_owner_tokens", dict[str, str], {})
# The origin at which the page was last shared.
SHARED_ADDRESS: StateKey[str | None] = StateKey("review_address", str | None, None)


def generate_token() -> str:
    """Return a random URL-safe token."""
    return secrets.token_urlsafe(24)


def issue_link(project: Project, name: str, owner: str | None = None) -> tuple[str, str]:
    """Create a link for `name`, replacing any other, and return the stored name and the token.

    Raises `UserError` if `name` has an invalid length, or would impersonate `owner` or the current
    user.
    """
    if not 0 < len(name := normalise_whitespace(name)) <= MAX_NAME_LENGTH:
        raise UserError(f"A person's name needs 1 to {MAX_NAME_LENGTH} characters.")
    if any(
        impersonates_owner(project, name, owner_name)
        for owner_name in (get_current_user(), owner)
        if owner_name
    ):
        raise UserError(
            f"'{name}' is your own name, so this person could replace your labels. Give another, "
            "or run `camtrap-al experts add` for it first if the link is for you."
        )
    token = generate_token()
    with project.write_transaction():
        links = project.state[LINKS]
        name = next((link.name for link in links.values() if is_same_person(link.name, name)), name)
        project.state[LINKS] = _exclude_user_links(links, name) | {
            _hash_token(token): Link(name, get_utc_timestamp())
        }
    return name, token


def find_blocked_volunteer(project: Project, owner: str) -> str | None:
    """Return the volunteer whose link is rejected while the owner is named `owner`, if any."""
    names = (link.name for link in project.state[LINKS].values())
    return next((name for name in names if impersonates_owner(project, name, owner)), None)


def impersonates_owner(project: Project, name: str, owner: str) -> bool:
    """Return whether `name` is a volunteer named `owner`, who could edit the owner's labels."""
    return is_same_person(name, normalise_whitespace(owner)) and not is_expert(project, name)


def revoke_link(project: Project, name: str) -> None:
    """Delete the link of `name`. Raises `UserError` if there is none."""
    with project.write_transaction():
        links = project.state[LINKS]
        if (other_links := _exclude_user_links(links, normalise_whitespace(name))) == links:
            raise UserError(f"'{name}' has no link. `camtrap-al links` lists those who have one.")
        project.state[LINKS] = other_links


def find_link_user(project: Project, token: str) -> User | None:
    """Return the user of `token`, or None. It is not cached, so revocation is immediate."""
    link = project.state[LINKS].get(_hash_token(token))
    return User(link.name, is_expert(project, link.name)) if link else None


def register_owner_token(project: Project, owner: User, token: str) -> None:
    """Store the digest of this run's `token`, so that a later run can identify `owner` by it."""
    with project.write_transaction():
        owners = [*project.state[OWNER_TOKENS].items(), (_hash_token(token), owner.name)]
        project.state[OWNER_TOKENS] = dict(owners[-MAX_OWNER_TOKENS:])


def find_previous_owner(project: Project, token: str) -> User | None:
    """Return the owner to whom a recent run gave `token`, or None."""
    name = project.state[OWNER_TOKENS].get(_hash_token(token))
    return None if name is None else User(name)


def _exclude_user_links(links: dict[str, Link], name: str) -> dict[str, Link]:
    return {digest: link for digest, link in links.items() if not is_same_person(link.name, name)}


def _hash_token(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
