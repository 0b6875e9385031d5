"""The HTTP routes: static files, the dispatcher, images, browsing and the learning curve."""

import asyncio
import mimetypes
import sqlite3
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from camtrap_al.domain.errors import UserError
from camtrap_al.services.annotation.annotations import LikelyTypoError, SuspectNameError
from camtrap_al.storage.database import describe_database_error
from camtrap_al.web import jobs, schemas
from camtrap_al.web.auth import INVALID_TOKEN_MESSAGE, SAVE_PATH, TICKET_PATH, OwnerCredentials
from camtrap_al.web.browsing import BrowseQuery
from camtrap_al.web.images import (
    FileUnavailableError,
    MediaRequest,
    render_clip_frames,
    render_image,
)
from camtrap_al.web.messages import strip_cli_hints
from camtrap_al.web.permissions import MediaWithheldError, User
from camtrap_al.web.services import Services
from camtrap_al.web.state import TabState

STATIC_DIRECTORY = Path(__file__).parent / "static"


# The Windows registry may map `.js` to text/plain, which browsers reject for modules.
mimetypes.add_type("text/javascript", ".js")


def create_app(services: Services, credentials: OwnerCredentials) -> Starlette:
    """Return the ASGI app for `services`, which exchanges tickets through `credentials`.

    It does no authentication, so serve it only inside `AccessControl`.
    """
    project_directory, dispatcher = services.project_directory, services.dispatcher

    def create_dispatcher_route[M](
        path: str, action: Callable[[User, M], TabState], schema: type[M]
    ) -> Route:
        async def handle_request(request: Request) -> Response:
            message = await _decode_body(request, schema)
            return await _await_json_response(
                services.submit_to_dispatcher(action, request.user, message)
            )

        return Route(path, handle_request, methods=["POST"])

    def create_expert_route(path: str, submit_job: Callable[[Request], Future[Any]]) -> Route:
        async def handle_request(request: Request) -> Response:
            if not request.user.is_trusted:
                return _build_json_response(
                    {"error": "Only the project's owner and experts can open this."}, 403
                )
            return await _await_json_response(submit_job(request))

        return Route(path, handle_request)

    def render_media[M](request: Request, render: Callable[..., M], schema: type) -> Awaitable[M]:
        media_id = msgspec.convert(request.path_params["media_id"], schemas.Id, strict=False)
        return run_in_threadpool(
            render,
            MediaRequest(project_directory, services.permissions, request.user, media_id),
            _decode_query(request, schema),
        )

    async def save_annotations(request: Request) -> Response:
        action = (
            dispatcher.save_without_state
            if request["token_expired"]
            else dispatcher.save_annotations
        )
        message = await _decode_body(request, schemas.SaveMessage)
        return await _await_json_response(
            services.submit_to_dispatcher(action, request.user, message)
        )

    async def get_image(request: Request) -> Response:
        return Response(
            await render_media(request, render_image, schemas.CropQuery), media_type="image/jpeg"
        )

    async def get_clip_frames(request: Request) -> Response:
        return _build_json_response(
            await render_media(request, render_clip_frames, schemas.ExcerptQuery)
        )

    async def list_recent_edits(request: Request) -> Response:
        return await _await_json_response(services.list_recent_edits(request.user))

    async def redeem_ticket(request: Request) -> Response:
        token = credentials.redeem_ticket(
            (await _decode_body(request, schemas.TicketMessage)).ticket
        )
        return (
            _build_json_response({"token": token})
            if token
            else _build_json_response({"error": INVALID_TOKEN_MESSAGE}, 401)
        )

    routes = [
        create_dispatcher_route("/api/sync", dispatcher.sync_tab, schemas.SyncMessage),
        Route(SAVE_PATH, save_annotations, methods=["POST"]),
        create_dispatcher_route("/api/undo", dispatcher.undo_step, schemas.StepMessage),
        create_dispatcher_route("/api/redo", dispatcher.redo_step, schemas.StepMessage),
        create_dispatcher_route("/api/revise", dispatcher.revise_edit, schemas.ReviseMessage),
        create_dispatcher_route(
            "/api/unskip", dispatcher.requeue_skipped_entries, schemas.TabMessage
        ),
        create_dispatcher_route("/api/leave", dispatcher.close_tab, schemas.TabMessage),
        create_expert_route(
            "/api/browse",
            lambda request: services.search_media(_decode_query(request, BrowseQuery)),
        ),
        create_expert_route("/api/filters", lambda _: services.get_filter_choices()),
        create_expert_route("/api/predictions", lambda _: services.refresh_predictions()),
        create_expert_route(
            "/api/learning-curve",
            lambda _: services.model_worker.submit(
                jobs.get_learning_curve_summary, project_directory
            ),
        ),
        Route("/api/recent", list_recent_edits),
        Route("/api/photos/{media_id}", get_image),
        Route("/api/clips/{media_id}", get_clip_frames),
        Route(TICKET_PATH, redeem_ticket, methods=["POST"]),
        Mount("/", StaticFiles(directory=STATIC_DIRECTORY, html=True)),
    ]
    handled_errors = (UserError, msgspec.DecodeError, sqlite3.DatabaseError, ClientDisconnect)
    app = Starlette(routes=routes, exception_handlers=dict.fromkeys(handled_errors, _handle_error))
    app.state.project_directory = project_directory
    return app


async def _decode_body[M](request: Request, schema: type[M]) -> M:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > schemas.MAX_BODY_BYTES:
            raise UserError(f"A message may hold at most {schemas.MAX_BODY_BYTES:,} bytes.")
    return msgspec.json.decode(body.decode(errors="replace"), type=schema)


def _decode_query[M](request: Request, schema: type[M]) -> M:
    return msgspec.convert(dict(request.query_params), schema, strict=False)


async def _await_json_response(job: Future[Any]) -> Response:
    return _build_json_response(await asyncio.wrap_future(job))


def _build_json_response(value: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


async def _handle_error(request: Request, error: Exception) -> Response:
    """Return the JSON response for `error`, without its command-line hints."""
    if isinstance(error, sqlite3.DatabaseError):
        message = describe_database_error(error, request.app.state.project_directory)
        return _build_json_response({"error": strip_cli_hints(message)}, 503)
    if isinstance(error, SuspectNameError):
        suggestion = error.meant if isinstance(error, LikelyTypoError) else None
        cause = strip_cli_hints(error.cause)
        return _build_json_response(
            {"error": cause, "name": error.name, "suggestion": suggestion}, 409
        )
    details = {
        "error": strip_cli_hints(str(error)),
        "isFileUnavailable": isinstance(error, FileUnavailableError),
        "isWithheld": isinstance(error, MediaWithheldError),
    }
    is_media_request = "media_id" in request.path_params
    return _build_json_response(
        details, 404 if is_media_request and isinstance(error, UserError) else 400
    )
