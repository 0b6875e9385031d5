"""Record one save: only its permitted annotations, and exactly once even if it is resent."""

import base64
import hmac
import secrets
import sqlite3
import zlib

import msgspec
from msgspec.structs import replace

from camtrap_al.storage.project import Project
from camtrap_al.storage.state import StateKey
from camtrap_al.web import messages
from camtrap_al.web.annotations import SaveResult, record_page_annotations
from camtrap_al.web.pages import Page
from camtrap_al.web.permissions import MediaPermissions, MediaWithheldError, User
from camtrap_al.web.schemas import SaveMessage

MAX_RECEIPTS = 200  # per user

SIGNING_KEY: StateKey[bytes | None] = StateKey("review_signing_key", bytes | None, None)


class PageSigner:
    """Signs a snapshot of the page that a tab displays. The browser returns it with each save.

    A server that no longer has the page can then restore its tasks, user and label events.
    """

    def __init__(self, project: Project) -> None:
        key = project.state[SIGNING_KEY]
        if key is None:
            key = project.state[SIGNING_KEY] = secrets.token_bytes(32)
        self._key = key

    def create_snapshot(self, user: User, page: Page) -> str:
        """Return `page` as text that `restore_page` accepts only for `user`."""
        encoded = msgspec.json.encode(page, enc_hook=lambda number: number.tolist())  # for NumPy
        payload = base64.urlsafe_b64encode(zlib.compress(encoded)).decode()
        return f"{payload}.{self._sign_payload(user, payload)}"

    def restore_page(self, user: User, snapshot: str) -> Page | None:
        """Return the page in `snapshot`, or None unless this project signed it for `user`."""
        payload, _, signature = snapshot.partition(".")
        if not hmac.compare_digest(signature.encode(), self._sign_payload(user, payload).encode()):
            return None
        encoded = zlib.decompress(base64.urlsafe_b64decode(payload))
        try:
            return msgspec.json.decode(encoded, type=Page)
        except msgspec.ValidationError:  # signed by a release with other field names
            return None

    def _sign_payload(self, user: User, payload: str) -> str:
        return hmac.digest(self._key, f"{payload}.{user.name}".encode(), "sha256").hex()


def get_receipt(project: Project, user: User, request_id: str) -> str | None:
    """Return the notice, often empty, of `user`'s recorded save `request_id`, or else None."""
    return project.state[_get_receipts_key(user)].get(request_id)


def add_receipt(project: Project, user: User, request_id: str, notice: str) -> None:
    """Store `request_id` with its `notice`. Call it in the transaction that records the save."""
    state_key = _get_receipts_key(user)
    receipts = [*project.state[state_key].items(), (request_id, notice)]
    project.state[state_key] = dict(receipts[-MAX_RECEIPTS:])


def _get_receipts_key(user: User) -> StateKey[dict[str, str]]:
    return StateKey(f"review_receipts {user.name}", dict[str, str], {})


def record_submission(
    project: Project, permissions: MediaPermissions, user: User, page: Page, message: SaveMessage
) -> tuple[SaveResult, str]:
    """Record `message`, and return the result and a notice of the omitted annotations.

    The check by `permissions`, the labels and the receipt share one transaction. Raises
    `MediaWithheldError` if every annotation is for media that is withheld from `user`.
    """
    previous_event_ids = dict(page.seen_event_ids)
    try:
        with project.write_transaction():
            media_ids = {annotation.media_id for annotation in message.annotations}
            withheld_ids = permissions.find_withheld_ids(project, user, media_ids)
            if withheld_ids and withheld_ids == media_ids:
                raise MediaWithheldError
            permitted_annotations = [
                annotation
                for annotation in message.annotations
                if annotation.media_id not in withheld_ids
            ]
            result = record_page_annotations(
                project, user, page, replace(message, annotations=permitted_annotations)
            )
            outdated_ids = (
                media_ids
                - withheld_ids
                - {annotation.media_id for annotation in result.annotations}
            )
            notice = messages.describe_unsaved_annotations(len(withheld_ids), len(outdated_ids))
            if message.request_id and result.summary.edit:
                add_receipt(project, user, message.request_id, notice)
    except sqlite3.DatabaseError:
        page.seen_event_ids = previous_event_ids  # the new events were rolled back
        raise
    return result, notice
