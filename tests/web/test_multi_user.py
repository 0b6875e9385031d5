"""Several users at once: links, TLS, volunteers' permissions and disputes, all on loopback."""

import signal
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Event

import httpx
import psutil
import pytest
import trustme
from playwright.sync_api import expect

from camtrap_al.domain.errors import UserError
from camtrap_al.services.annotation.disputes import list_open_disputes
from camtrap_al.services.annotation.recording import get_current_user
from camtrap_al.services.prediction.snapshot import Snapshot
from camtrap_al.services.querying.relabelling import select_suspect_labels
from camtrap_al.web.addresses import parse_share_options
from camtrap_al.web.permissions import User
from camtrap_al.web.schemas import ReviseMessage
from tests.conftest import CliRunner, dump_database
from tests.projects import create_synthetic_survey
from tests.web.browser_actions import ReviewServer, create_context
from tests.web.harness import DispatcherHarness
from tests.web.review_page import ReviewPage, get_burst_ids

VAL, WES = User("val", is_trusted=False), User("wes", is_trusted=False)


def find_free_port():
    """Return an unused loopback port."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def issue_token(cli, name):
    """Create a link for `name` through `cli`, and return its token."""
    return cli("links", "add", name).stdout.strip().partition("#token=")[2]


def create_client(origin, token, **options):
    """Return an HTTP client for `origin` that authenticates with `token`."""
    headers = {"Authorization": f"Bearer {token}"} | options.pop("headers", {})
    return httpx.Client(base_url=origin, headers=headers, trust_env=False, timeout=90, **options)


def post_sync(client, **view):
    """Post a sync message for `view` through `client`, and return the response."""
    return client.post("/api/sync", json={"tab_id": "t", "view": view})


class SharedServer:
    """A server that is shared over TLS, with the SSL context that trusts its certificate."""

    def __init__(self, server, survey, origin, ssl_context):
        self.server, self.survey, self.origin, self.ssl_context = (
            server,
            survey,
            origin,
            ssl_context,
        )
        self.cli = CliRunner(survey.project_directory)

    @contextmanager
    def open_client(self, name):
        """Yield an HTTP client with a new link for `name`."""
        with create_client(
            self.origin, issue_token(self.cli, name), verify=self.ssl_context
        ) as client:
            yield client


@pytest.fixture(scope="module")
def team_server(tmp_path_factory):
    """A server that is shared on loopback with a test certificate."""
    directory, port = tmp_path_factory.mktemp("team"), find_free_port()
    survey = create_synthetic_survey(directory, 5, 300)
    survey.record_true_labels(survey.list_paths(held_out=False)[:180:3])
    authority, ssl_context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(ssl_context)
    server_certificate = authority.issue_cert("127.0.0.1")
    server_certificate.cert_chain_pems[0].write_to_path(directory / "cert.pem")
    server_certificate.private_key_pem.write_to_path(directory / "key.pem")
    origin = f"https://127.0.0.1:{port}"
    with ReviewServer(
        survey.project_directory, "--share", origin, "--listen", f"127.0.0.1:{port}",
        "--certificate", directory / "cert.pem", "--key", directory / "key.pem",
    ) as server:  # fmt: skip
        yield SharedServer(server, survey, origin, ssl_context)
        assert "Traceback" not in server.stop()


def test_link_authenticates_its_user_until_revoked_or_replaced(team_server):
    with team_server.open_client("Val") as first_client:
        assert post_sync(first_client).json()["labeller"] == "Val"
        with team_server.open_client("val") as second_client:
            assert (
                post_sync(first_client).status_code,
                post_sync(second_client).json()["labeller"],
            ) == (401, "Val")
            token = second_client.headers["Authorization"].split()[1]
            assert (
                token
                not in "".join(dump_database(team_server.survey.project_directory))
                + team_server.cli("links").stdout
            )
            team_server.cli("links", "revoke", "VAL")
            assert {
                post_sync(second_client).status_code,
                second_client.get("/api/photos/1").status_code,
            } == {401}
    assert "has no link" in team_server.cli.expect_error("links", "revoke", "Val")


def test_shared_origin_requires_tls_its_host_and_a_link_token(team_server):
    with team_server.open_client("Val") as val:
        assert val.get("/", headers={"Host": "camera.example"}).status_code == 403
        assert val.get("/", headers={"Origin": "https://camera.example"}).status_code == 403
        assert val.post("/ticket", json={"ticket": "x"}).status_code == 401
        with pytest.raises(httpx.TransportError):
            val.get(team_server.origin.replace("https", "http"))
    with create_client(
        team_server.origin, team_server.server.token, verify=team_server.ssl_context
    ) as owner:
        assert post_sync(owner).status_code == 401


def test_volunteer_can_access_only_assigned_media(team_server):
    with team_server.open_client("Wes") as wes:
        while not (state := post_sync(wes).json())["items"]:
            time.sleep(0.2)
        assigned_ids = {item["mediaId"] for item in (*state["items"], *state["upcomingItems"])}
        assert {wes.get(f"/api/photos/{media_id}").status_code for media_id in assigned_ids} == {
            200
        }
        labelled_id = 1
        assert wes.get(f"/api/photos/{labelled_id}").status_code == 404
        assert post_sync(wes, media_ids=[labelled_id]).status_code == 400
        assert post_sync(wes, queue="like", example_id=labelled_id).status_code == 400
        assert post_sync(wes, queue="disputes").status_code == 400
        assert {wes.get(f"/api/{name}").status_code for name in ("browse", "learning-curve")} == {
            403
        }
        team_server.cli("experts", "add", "Wes")
        assert wes.get(f"/api/photos/{labelled_id}").status_code == 200


def test_linked_user_labels_in_a_browser_over_tls(browser, team_server):
    link = team_server.cli("links", "add", "Yun").stdout.strip()
    assert link.startswith(team_server.origin)
    with create_context(browser, ignore_https_errors=True) as context:
        yun = ReviewPage(context.new_page(), team_server.survey)
        yun.page.goto(link)
        yun["[data-ready=true]"].wait_for()
        yun.press_keys(".")
        yun.expect_status("Saved unknown")
        expect(yun["#show-browse"]).to_be_hidden()
        team_server.cli("links", "revoke", "Yun")
        expect(yun["#banner"]).to_contain_text("no longer works")
        expect(yun["canvas:visible"]).to_have_count(0)
    assert "Yun" in {label.labeller for label in yun.get_labels().values()}


def test_share_without_a_certificate_requires_a_local_https_proxy(survey, cli):
    port, https_headers = find_free_port(), {"X-Forwarded-Proto": "https"}
    options = ["--share", "https://Lab.example:443/", "--listen", f"127.0.0.1:{port}"]
    with ReviewServer(survey.project_directory, *options) as server:
        sockets = psutil.Process(server.process.pid).net_connections()
        assert {connection.laddr.ip for connection in sockets} == {"127.0.0.1"}
        with create_client(f"http://127.0.0.1:{port}", issue_token(cli, "Val")) as val:
            assert post_sync(val).status_code == 403
            val.headers.update(
                https_headers | {"Host": "lab.example", "Origin": "https://lab.example"}
            )
            assert post_sync(val).status_code == 200


@pytest.mark.parametrize(
    ("address", "certificate", "listen", "cause"),
    [
        ("http://lab.example", None, None, "https address"),
        ("lab.example", None, None, "https address"),
        ("https://lab.example/review", None, None, "no path"),
        ("https://lab.example:99999", None, None, "https address"),
        ("https://lab.example", None, "0.0.0.0:8643", "Without --certificate"),
        ("https://lab.example", None, "8643", "IP address and a port"),
        ("https://lab.example", __file__, None, "PEM files"),
        ("https://lab.example", "missing.pem", None, "No such file"),
        (None, None, "127.0.0.1:8643", "go with --share"),
    ],
)
def test_parse_share_options_rejects_invalid_or_insecure_options(
    address, certificate, listen, cause
):
    with pytest.raises(UserError, match=cause):
        parse_share_options(address, certificate, None, listen)


def test_volunteer_tasks_exclude_people(tmp_path):
    survey = create_synthetic_survey(
        tmp_path, species_fractions={"empty": 0.4, "deer": 0.3, "person": 0.3}, noise=0.3
    )
    survey.record_true_labels(survey.list_paths(held_out=False)[:60:3])
    harness = DispatcherHarness(survey, queue="finish")
    harness.run_pending_jobs()
    tab, annotated_ids = harness.open_tab(user=VAL), []
    while tab.wait_until_idle().media_ids:
        annotated_ids += tab.annotate_page()
    assert {harness.true_species[media_id] for media_id in annotated_ids} == {"empty", "deer"}
    assert not tab["progress"]["isFinished"]
    owner = harness.open_tab()
    while owner.wait_until_idle().media_ids:
        owner.annotate_page()
    assert owner["progress"]["isFinished"]


def test_person_label_withholds_its_burst_from_a_volunteer(trained_survey):
    harness = DispatcherHarness(trained_survey)
    (media_id,) = harness.open_tab(user=VAL).media_ids
    assert harness.permissions.find_visible_ids(harness.project, VAL, [media_id])
    harness.open_tab(media_ids=(max(get_burst_ids(media_id) - {media_id}),)).annotate_item("person")
    assert not harness.permissions.find_visible_ids(harness.project, VAL, [media_id])


def test_first_person_label_removes_predicted_people_from_a_volunteers_batch(tmp_path):
    survey = create_synthetic_survey(
        tmp_path, species_fractions={"deer": 0.5, "biped": 0.5}, noise=0.3
    )
    survey.record_true_labels(survey.list_paths(held_out=False)[:60:3])
    harness = DispatcherHarness(survey, batch_size=20)
    tab = harness.open_tab(user=VAL)
    assert "biped" in {
        harness.true_species[task.media_id]
        for task in harness.project.batches.find_latest_batch().tasks[1:]
    }
    CliRunner(survey.project_directory)("species", "type", "biped", "person")
    tab.wait_until_idle().skip_page()
    assert {harness.true_species[tab.wait_until_idle().annotate_item()] for _ in range(12)} == {
        "deer"
    }


def test_volunteer_with_the_owners_name_is_rejected(survey, cli):
    assert "your own name" in cli.expect_error("links", "add", get_current_user().upper())
    token = issue_token(cli, "Anna")
    with (
        ReviewServer(survey.project_directory, "--labeller", "anna") as server,
        create_client(server.origin, token) as client,
    ):
        assert post_sync(client).status_code == 401


def test_volunteers_receive_different_bursts_and_undo_only_their_own_edits(trained_survey):
    harness = DispatcherHarness(trained_survey)
    val, wes = harness.open_tab(user=VAL), harness.open_tab(user=WES)
    val_media_id, wes_media_id = val.annotate_item(), wes.annotate_item()
    assert get_burst_ids(val_media_id) != get_burst_ids(wes_media_id)
    with pytest.raises(UserError):
        val.send_message(
            "revise_edit",
            ReviseMessage(
                "a",
                harness.project.labels.get_current_labels([wes_media_id])[wes_media_id].edit_id,
                True,
            ),
        )
    val.undo_step()
    assert (
        val_media_id in harness.get_species_by_media(),
        wes_media_id in harness.get_species_by_media(),
    ) == (
        False,
        True,
    )


def test_second_opinion_hides_the_label_and_a_conflict_opens_a_dispute(tmp_path):
    harness = DispatcherHarness(create_synthetic_survey(tmp_path, 5, 120), batch_size=20)
    val = harness.open_tab(user=VAL)
    val_media_ids = {val.wait_until_idle().annotate_item() for _ in range(10)}
    wes = harness.open_tab(user=WES)
    while wes.wait_until_idle().media_ids[0] not in val_media_ids:
        wes.annotate_item()
    assert not any(frame["label"] for frame in wes["items"][0]["frames"])
    media_id = wes.annotate_item("moose")
    assert "an expert will decide" in wes["statusMessage"]
    assert harness.get_species_by_media()[media_id] == (harness.true_species[media_id],)
    expert = harness.open_tab(queue="disputes")
    assert [label["labeller"] for label in expert["items"][0]["dispute"]] == ["val", "wes"]
    assert expert.annotate_item("moose") == media_id
    assert (harness.get_species_by_media()[media_id], list_open_disputes(harness.project)) == (
        ("moose",),
        [],
    )


def test_expert_resolves_a_dispute_with_one_click(context, survey):
    for species, author in (("fox", "Val"), ("coyote", "Wes")):
        ReviewPage(None, survey).import_label(299, species, author)
    with ReviewServer(survey.project_directory) as server:
        tab = ReviewPage.open_tab(context, server, survey, queue="disputes")
        assert tab.wait_for_media() == 299
        tab["#dispute-options button"].filter(has_text="Wes").click()
        expect(tab["#idle-title"]).to_have_text("Nothing left in this queue")
    assert tab.get_species(299) == ("coyote",)


@pytest.mark.slow
def test_ten_concurrent_users_share_no_burst_and_lose_no_label_on_sigkill(tmp_path, cli):
    survey = create_synthetic_survey(tmp_path, 5, 900)
    survey.record_true_labels(survey.list_paths(held_out=False)[:180:3])
    true_species, saved, is_complete = dict(enumerate(survey.true_labels.values(), 1)), [], Event()
    tokens = {f"v{number}": issue_token(cli, f"v{number}") for number in range(10)}

    def annotate_until_killed(name):
        with create_client(server.origin, tokens[name]) as client, suppress(httpx.TransportError):
            while True:
                state = post_sync(client, queue="learn").json()
                for item in state["items"]:
                    annotation = {"photo": item["mediaId"], "scope": "burst"}
                    annotation["observations"] = [{"species": true_species[item["mediaId"]]}]
                    message = {"tab_id": "t", "page": state["pageNumber"], "answers": [annotation]}
                    client.post("/api/save", json=message).raise_for_status()
                    saved.append((item["mediaId"], name))
                if len({name for _, name in saved}) == 10 and len(saved) > 150:
                    is_complete.set()
                is_complete.wait(0.3)

    with ReviewServer(survey.project_directory) as server, ThreadPoolExecutor(10) as pool:
        results = pool.map(annotate_until_killed, tokens)
        completed_in_time = is_complete.wait(300)
        server.stop(signal.SIGKILL)
        list(results)
    assert completed_in_time
    with survey.open_project() as project:
        assert all(project.labels.get_ids_labelled_by(name, [media_id]) for media_id, name in saved)
        second_opinion_bursts = {
            min(get_burst_ids(media_id))
            for (media_id,) in project.db.execute(
                "SELECT media FROM questions WHERE second_opinion"
            )
        }
    bursts = [
        min(get_burst_ids(media_id))
        for media_id, _ in saved
        if min(get_burst_ids(media_id)) not in second_opinion_bursts
    ]
    assert len(set(bursts)) == len(bursts)


def test_links_add_rejects_the_owners_labeller_name(cli, survey, monkeypatch):
    monkeypatch.setenv("CAMTRAP_AL_LABELLER", "Ana")
    assert "your own name" in cli.expect_error("links", "add", "ana")
    cli("experts", "add", "Ana")
    cli("links", "add", "Ana")


def test_review_warns_of_a_link_blocked_by_the_owners_name(cli, survey):
    cli("links", "add", "Ana")
    with ReviewServer(survey.project_directory, "--labeller", "ana") as server:
        assert "The link of Ana does not work" in server.stop()


def test_disputed_label_is_excluded_from_relabelling(trained_survey):
    mislabelled_path = next(
        candidate
        for candidate in trained_survey.list_paths(held_out=False)[90::3]
        if trained_survey.true_labels[candidate] == "fox"
    )
    trained_survey.true_labels[mislabelled_path] = "deer"
    trained_survey.record_true_labels([mislabelled_path])
    media_id = list(trained_survey.true_labels).index(mislabelled_path) + 1
    with trained_survey.open_project() as project:
        assert media_id in {
            candidate.media_id for candidate in select_suspect_labels(Snapshot(project), 20, ())
        }
        ReviewPage(None, trained_survey).import_label(media_id, "fox", author="Bo")
        assert media_id not in {
            candidate.media_id for candidate in select_suspect_labels(Snapshot(project), 20, ())
        }
