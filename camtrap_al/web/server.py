"""Start and stop the review server."""

import errno
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import uvicorn

from camtrap_al.domain.errors import UserError
from camtrap_al.domain.request import Request
from camtrap_al.storage.project import Project, lock_review
from camtrap_al.web.addresses import DEFAULT_PORT, LOOPBACK, ShareConfig
from camtrap_al.web.auth import AccessControl, OwnerCredentials
from camtrap_al.web.links import SHARED_ADDRESS, register_owner_token
from camtrap_al.web.permissions import User
from camtrap_al.web.routes import create_app
from camtrap_al.web.services import Services

MAX_CONNECTIONS = 1000


def run_server(
    project_directory: Path,
    port: int | None,
    share: ShareConfig | None,
    default_request: Request,
    prepare: Callable[[], None],
    announce: Callable[[str, str], None],
) -> None:
    """Serve the project on loopback `port`, and as `share` specifies, until interrupted.

    `prepare` runs after the lock and the ports are acquired, and before the first query of
    `default_request`. `announce` receives the page's URL and a single-use URL.
    """
    with ExitStack() as stack:
        stack.enter_context(lock_review(project_directory))
        shared_listener = share and stack.enter_context(
            _open_listener(share.listen_address, "Give another to --listen.")
        )
        local_listener = stack.enter_context(_listen_on_loopback(port))
        prepare()
        credentials = OwnerCredentials(User(default_request.labeller or ""))
        with Project(project_directory) as project:
            register_owner_token(project, credentials.owner, credentials.token)
        app = create_app(Services(project_directory, default_request, stack), credentials)
        if share and shared_listener:
            with Project(project_directory) as project:
                project.state[SHARED_ADDRESS] = share.origin
            server = _create_server(
                AccessControl(app, project_directory, credentials, share),
                share.certificate_path,
                share.key_path,
            )
            stack.enter_context(_run_in_thread(server, shared_listener))
        page_url = f"http://{LOOPBACK}:{local_listener.getsockname()[1]}/"
        with suppress(KeyboardInterrupt):
            signal.signal(signal.SIGINT, _handle_stop_signal)
            signal.signal(signal.SIGTERM, _handle_stop_signal)
            announce(
                f"{page_url}#token={credentials.token}", f"{page_url}#ticket={credentials.ticket}"
            )
            _create_server(AccessControl(app, project_directory, credentials)).run([local_listener])


def _handle_stop_signal(*_: object) -> None:
    """Raise `KeyboardInterrupt`, and ignore later SIGTERMs so that the shutdown completes."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise KeyboardInterrupt


def _create_server(
    app: AccessControl, certificate: Path | None = None, key: Path | None = None
) -> uvicorn.Server:
    config = uvicorn.Config(
        app, ssl_certfile=certificate, ssl_keyfile=key, limit_concurrency=MAX_CONNECTIONS,
        log_level="error", access_log=False, server_header=False, proxy_headers=False,
        lifespan="off", ws="none", timeout_graceful_shutdown=3,
    )  # fmt: skip
    return uvicorn.Server(config)


@contextmanager
def _run_in_thread(server: uvicorn.Server, listener: socket.socket) -> Iterator[None]:
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


def _listen_on_loopback(port: int | None) -> socket.socket:
    hint = "Choose another, or leave out --port."
    if port is None:
        with suppress(UserError):
            return _open_listener((LOOPBACK, DEFAULT_PORT), hint)
    return _open_listener((LOOPBACK, port or 0), hint)


def _open_listener(address: tuple[str, int], hint: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else "cannot be opened"
        raise UserError(f"Port {address[1]} {cause}. {hint}") from None
    # asyncio sets this only on its own sockets. Without it, each response may wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
