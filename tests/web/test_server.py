"""The `review` process: access control, input validation and shutdown."""

import io
import signal
import socket
import sys

import httpx
import psutil
import pytest
from PIL import ExifTags, Image

from camtrap_al.web.auth import OwnerCredentials
from camtrap_al.web.permissions import User
from camtrap_al.web.schemas import MAX_BODY_BYTES
from tests.conftest import CliRunner, dump_database
from tests.projects import create_synthetic_survey
from tests.web.browser_actions import ReviewServer

RED, BLUE = (255, 0, 0), (0, 0, 255)


@pytest.fixture(scope="module")
def rotated_survey(tmp_path_factory):
    """A survey of images with EXIF orientation 6. Upright, each is 1200 x 1600, red above blue."""
    directory = tmp_path_factory.mktemp("server")
    image = Image.new("RGB", (1600, 1200), BLUE)
    image.paste(RED, (0, 0, 800, 1200))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image.save(directory / "sideways.jpg", exif=exif)
    return create_synthetic_survey(directory, 1, 60, image_file=directory / "sideways.jpg")


@pytest.fixture(scope="module")
def server(rotated_survey):
    """A server that must exit cleanly on SIGINT, without printing its token again."""
    with ReviewServer(rotated_survey.project_directory) as server:
        yield server
        if sys.platform == "win32":  # SIGINT cannot be sent to another process
            return
        output = server.stop(signal.SIGINT)
    assert server.process.returncode == 0
    assert server.token not in output
    assert "Traceback" not in output
    assert "suggest --finish" in output  # the plan's next step


@pytest.fixture
def client(server):
    """An HTTP client with the owner's token."""
    headers = {"Authorization": f"Bearer {server.token}"}
    with httpx.Client(
        base_url=server.origin, headers=headers, trust_env=False, timeout=60
    ) as client:
        yield client


def build_save_body(media_id=1, **observation):
    """Return the JSON body that labels `media_id` as a fox, overridden by `observation`."""
    return {
        "tab_id": "t",
        "page": 0,
        "answers": [{"photo": media_id, "observations": [{"species": "fox"} | observation]}],
    }


def test_server_listens_only_on_loopback(server):
    sockets = psutil.Process(server.process.pid).net_connections()
    addresses = [
        tuple(connection.laddr) for connection in sockets if connection.status == psutil.CONN_LISTEN
    ]
    assert addresses == [("127.0.0.1", server.port)]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Authorization": "Bearer é".encode()}, 401),
        ({"Host": "camera.example"}, 403),
        ({"Host": "127.0.0.1.camera.example"}, 403),
        ({"Origin": "http://camera.example"}, 403),
        ({"Origin": "http://127.0.0.1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_invalid_token_host_or_origin_is_rejected(client, rotated_survey, headers, status):
    responses = [
        client.post("/api/save", json=build_save_body(), headers=headers),
        client.post("/api/sync", json={"tab_id": "t"}, headers=headers),
        client.get("/api/photos/1", headers=headers),
        client.get("/api/learning-curve", headers=headers),
        client.get("/api/browse", headers=headers),
        client.get("/api/clips/1", headers=headers),
    ]
    assert {response.status_code for response in responses} == {status}
    with rotated_survey.open_project() as project:
        assert project.labels.get_last_edit_id() == 0


def test_index_has_no_token_and_a_same_origin_content_policy(client, server):
    response = client.get("/")
    assert response.status_code == 200
    assert server.token not in response.text
    assert "set-cookie" not in response.headers
    assert response.headers["referrer-policy"] == "no-referrer"
    directives = dict(
        directive.split(" ", 1)
        for directive in response.headers["content-security-policy"].split("; ")
    )
    assert set(directives.values()) == {"'self'", "'none'"}
    assert directives["default-src"] == directives["frame-ancestors"] == "'none'"


def test_ticket_is_single_use(client):
    assert client.post("/ticket", json={"ticket": "wrong"}).status_code == 401
    credentials = OwnerCredentials(User("ada"))
    ticket = credentials.ticket
    assert [credentials.redeem_ticket(ticket), credentials.redeem_ticket(ticket)] == [
        credentials.token,
        None,
    ]


def test_image_is_oriented_cropped_and_downscaled(client):
    full_image = Image.open(io.BytesIO(client.get("/api/photos/1?side=300").content))
    assert full_image.size == (300, 400)
    assert full_image.getpixel((150, 50)) == pytest.approx(RED, abs=4)
    response = client.get("/api/photos/1?side=300&left=0.9&top=0.6&width=0.25&height=0.25")
    cropped_image = Image.open(io.BytesIO(response.content))
    assert cropped_image.size == (300, 400)
    assert cropped_image.resize((1, 1)).getpixel((0, 0)) == pytest.approx(BLUE, abs=4)


@pytest.mark.parametrize(
    "path",
    [
        "/api/photos/61",
        "/api/photos/cam01/IMG_00000.JPG",
        "/api/photos/IMG_00000.JPG",
        f"/api/photos/{10**30}",
        "/api/photos/1?side=100000",
        "/api/photos/1?width=nan",
        "/%2e%2e/auth.py",
    ],
)
def test_image_request_with_an_invalid_id_or_parameter_is_rejected(client, path):
    assert client.get(path).status_code in (400, 404)


def test_missing_file_is_unavailable_but_io_error_is_not(client, rotated_survey):
    file = rotated_survey.media_root / "cam01/IMG_00058.JPG"
    file.unlink()
    assert client.get("/api/photos/59").json()["isFileUnavailable"]
    file.mkdir()  # opening it raises an `OSError`, as a failing drive does
    assert not client.get("/api/photos/59").json()["isFileUnavailable"]


def test_missing_file_error_names_the_path(client, rotated_survey):
    (rotated_survey.media_root / "cam01/IMG_00059.JPG").unlink()
    response = client.get("/api/photos/60")
    assert (response.status_code, response.json()["error"]) == (
        404,
        "cam01/IMG_00059.JPG: file is missing.",
    )


@pytest.mark.parametrize(
    "request_options",
    [
        {"json": build_save_body(61)},
        {"json": build_save_body(10**30)},
        {"json": build_save_body(count=0)},
        {"json": build_save_body(species=" ")},
        {"json": build_save_body(species="x" * 500)},
        {"json": build_save_body(species=7)},
        {"json": {"answers": []}},
        {"content": b"\xff{"},
        {"content": b'{"tab_id": "t", "answers": ' + b"[" * 50_000},
        {"content": b" " * (MAX_BODY_BYTES + 1)},
    ],
)
def test_invalid_save_returns_400_with_a_message(client, rotated_survey, request_options):
    state = client.post("/api/sync", json={"tab_id": "t", "view": {"media_ids": [1]}}).json()
    if "json" in request_options:
        request_options["json"]["page"] = state["pageNumber"]
    response = client.post("/api/save", **request_options)
    assert response.status_code == 400
    assert response.json()["error"]
    assert not any(
        "label_events" in line
        for line in dump_database(rotated_survey.project_directory)
        if "INSERT" in line
    )


def test_killed_worker_process_is_restarted(client, server):
    for child in psutil.Process(server.process.pid).children():
        if "spawn_main" in " ".join(child.cmdline()):
            child.kill()
    first_response, second_response = (
        client.get("/api/learning-curve"),
        client.get("/api/learning-curve"),
    )
    assert first_response.status_code == 200 or "stopped" in first_response.json()["error"]
    assert second_response.json() is None


def test_second_server_for_a_project_fails(server, rotated_survey):
    result = CliRunner(rotated_survey.project_directory).run_command(
        "review", "--no-browser", "--port", 0
    )
    assert result.exit_code == 1
    assert "already running" in result.stderr


def test_review_fails_if_the_port_is_in_use(survey, cli):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert f"Port {port} is in use" in cli.expect_error(
            "review", "--no-browser", "--port", port
        )


def test_review_fails_if_the_media_root_is_missing(survey, cli):
    survey.media_root.rename(survey.media_root.with_name("away"))
    assert "Plug in the drive" in cli.expect_error("review", "--no-browser", "--port", 0)
