"""Authenticate the owner and the users who have a link.

A token is sent in the URL fragment and then in a header. It is therefore in no request line, log or
Referer, and in no cookie, which browsers would also send to every other local port.
"""

import secrets
from pathlib import Path

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from camtrap_al.storage.project import Project
from camtrap_al.web.addresses import LOOPBACK, ShareConfig
from camtrap_al.web.links import (
    find_link_user,
    find_previous_owner,
    generate_token,
    impersonates_owner,
)
from camtrap_al.web.permissions import User

TICKET_PATH = "/ticket"
SAVE_PATH = "/api/save"

_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
INVALID_TOKEN_MESSAGE = (
    "This link no longer works, or this tab was opened without one. Open the address that the "
    "program printed when it started, or ask the project's owner for a new link."
)


class OwnerCredentials:
    """The owner's token for this run, and a single-use ticket that is exchanged for it.

    A browser that the server launches gets the ticket, since other users can read its command line.
    """

    def __init__(self, owner: User) -> None:
        self.owner = owner
        self.token, self.ticket = generate_token(), generate_token()

    def redeem_ticket(self, ticket: str) -> str | None:
        """Return the token and invalidate `ticket`, or return None if `ticket` is not valid."""
        if not _matches_secret(ticket, self.ticket):
            return None
        self.ticket = generate_token()
        return self.token


def _matches_secret(candidate: str, secret: str) -> bool:
    return secrets.compare_digest(candidate.encode(), secret.encode())


class AccessControl:
    """ASGI middleware that checks Host and Origin on every request, and the token on API requests.

    With `share` it serves other computers, and rejects the owner's token and ticket. The owner's
    token from an earlier run can only save annotations for a page that it was served.
    """

    def __init__(
        self,
        app: ASGIApp,
        project_directory: Path,
        credentials: OwnerCredentials,
        share: ShareConfig | None = None,
    ) -> None:
        self._app, self._project_directory, self._credentials, self._share = (
            app,
            project_directory,
            credentials,
            share,
        )
        self._project: Project | None = None  # opened lazily, by the server's thread

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_security_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        headers, app = Headers(scope=scope), self._app
        if address_error := self._find_address_error(headers):
            app = JSONResponse({"error": address_error}, 403)
        elif scope["path"].startswith("/api/") or (self._share and scope["path"] == TICKET_PATH):
            token = headers.get("authorization", "").removeprefix("Bearer ")
            scope["user"] = self._authenticate_token(token)
            scope["token_expired"] = scope["user"] is None
            if scope["token_expired"] and scope["path"] == SAVE_PATH and self._share is None:
                scope["user"] = find_previous_owner(self._get_project(), token)
            if scope["user"] is None or scope["path"] == TICKET_PATH:
                app = JSONResponse({"error": INVALID_TOKEN_MESSAGE}, 401)
        await app(scope, receive, send_with_security_headers)

    def _find_address_error(self, headers: Headers) -> str | None:
        """Return an error message if Host, Origin or the proxy's scheme in `headers` is invalid."""
        host, share = headers.get("host", ""), self._share
        # Any port, as an SSH tunnel may forward another.
        is_local = host.partition(":")[0] in (LOOPBACK, "localhost")
        if share is None:
            origin = f"http://{host}"
            if not is_local:
                return f"This page is served only as {LOOPBACK} or localhost."
        else:
            origin, is_proxied = share.origin, share.certificate_path is None
            if f"https://{host}" != origin and not (is_proxied and is_local):
                return f"This page is served only as {origin}."
            if is_proxied and headers.get("x-forwarded-proto") != "https":
                return "This page is served only through a proxy that says it uses https."
        if headers.get("origin", origin) != origin:
            return "Other sites may not use this server."
        return None

    def _authenticate_token(self, token: str) -> User | None:
        if self._share is None and _matches_secret(token, self._credentials.token):
            return self._credentials.owner
        user = find_link_user(self._get_project(), token)
        if user and impersonates_owner(
            self._get_project(), user.name, self._credentials.owner.name
        ):
            return None
        return user

    def _get_project(self) -> Project:
        self._project = self._project or Project(self._project_directory)
        return self._project
