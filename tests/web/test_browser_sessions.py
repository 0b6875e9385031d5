"""Browser tests of several users in one browser, media withheld while open, and restarts."""

import signal

import pytest
from playwright.sync_api import expect

from tests.web.browser_actions import ReviewServer
from tests.web.review_page import ReviewPage, mark_firefox
from tests.web.test_multi_user import create_client, issue_token


def open_tab(context, survey, url):
    """Return a new tab of `context` at `url`."""
    tab = ReviewPage(context.new_page(), survey)
    tab.page.goto(url)
    return tab


def create_link(cli, server):
    """Return a new link to `server` for the volunteer Val."""
    return f"{server.origin}/#token={issue_token(cli, 'Val')}"


def get_path(survey, media_id):
    """Return the relative path of `media_id` in `survey`."""
    return list(survey.true_labels)[media_id - 1]


def import_label(cli, survey, media_id, species):
    """Label `media_id` as `species` through the `label` command."""
    sheet = survey.project_directory.parent / f"label-{media_id}.csv"
    sheet.write_text(f"path,label\n{get_path(survey, media_id)},{species}\n")
    cli("label", sheet)


def list_authors(survey):
    """Return the author of each edit of `survey` that was made in the page."""
    with survey.open_project() as project:
        return [edit.author for edit in project.labels.list_edits() if edit.source == "review"]


def annotate_after_kill(tab, server):
    """Kill `server`, submit `unknown` in `tab`, and return the media ID."""
    media_id = tab.wait_for_media()
    server.stop(signal.SIGKILL)
    tab.press_keys(".")
    expect(tab["#banner"]).to_contain_text("being sent again")
    return media_id


@mark_firefox
def test_each_tab_keeps_its_identity(context, survey, cli):
    with ReviewServer(survey.project_directory, "--labeller", "Ada") as server:
        owner = open_tab(context, survey, server.url)
        owner.wait_for_media()
        expect(open_tab(context, survey, server.origin)["#label-count"]).to_contain_text("Ada")
        volunteer = open_tab(context, survey, create_link(cli, server))
        volunteer.wait_for_media()
        for tab, name in ((owner, "Ada"), (volunteer, "Val")):
            tab.page.bring_to_front()
            tab.page.reload()
            media_id = tab.annotate_with_keys(".")
            assert tab.get_labels()[media_id].labeller == name
        anonymous = open_tab(context, survey, server.origin)
        expect(anonymous["#banner"]).to_contain_text("opened without one")


def test_withheld_media_is_removed_from_viewer_prompt_undo_and_recent(context, survey, cli):
    with ReviewServer(survey.project_directory) as server:
        link = create_link(cli, server)
        tab = open_tab(context, survey, link)
        annotated_id = tab.annotate_with_keys("deer", "Enter")
        tab.click_buttons("Recent")
        open_button = tab["#recent-rows button"].filter(has_text="Open")
        expect(open_button).to_be_enabled()
        tab.import_label(annotated_id, "person", author="Wes")  # a second opinion
        expect(open_button).to_be_disabled()

        tab.press_keys("Escape")
        displayed_id = tab.wait_for_media()
        tab.page.evaluate(
            """(mediaId) => import("/prompt.js").then(({ showPrompt }) => void showPrompt(
               "Empty?", [["Yes", "burst"]], [`/api/photos/${mediaId}`]))""",
            displayed_id,
        )
        tab.wait_for_dialog()
        import_label(cli, survey, displayed_id, "person")
        expect(tab["#banner"]).to_contain_text("taken off your page")
        expect(tab["#prompt"]).to_be_hidden()
        assert get_path(survey, displayed_id) not in tab.page.content()

        tab.press_keys("Control+z")
        tab.expect_status("Undid")
        assert get_path(survey, annotated_id) not in tab.page.content()
        expect(tab["#media-error"]).to_be_hidden()
        with create_client(server.origin, link.partition("#token=")[2]) as client:
            for route in ("photos", "clips"):
                response = client.get(f"/api/{route}/{annotated_id}")
                assert (response.status_code, response.headers["cache-control"]) == (
                    404,
                    "no-store",
                )


@pytest.mark.parametrize("failure", ["unplugged drive", "proxy error"])
def test_failed_load_does_not_accept_unknown(context, survey, failure):
    with ReviewServer(survey.project_directory) as server:
        tab = open_tab(context, survey, server.url)
        tab.wait_for_media()
        if failure == "unplugged drive":
            survey.media_root.rename(survey.media_root.with_name("unplugged"))
            survey.media_root.mkdir()  # the mount point remains
        else:
            context.route("**/api/photos/*", lambda route: route.fulfill(status=404))
        tab.page.reload()
        expect(tab['[data-ready="true"] #media-error']).to_contain_text("Skip it for now.")
        tab.press_keys(".", "-")
        tab.expect_status("Skipped")
    assert list_authors(survey) == []


@pytest.mark.parametrize("user", ["Ada", "Val"])
def test_open_tab_resends_its_save_after_a_restart(context, survey, cli, user):
    with ReviewServer(survey.project_directory, "--labeller", "Ada") as server:
        url = server.url if user == "Ada" else create_link(cli, server)
        tab = open_tab(context, survey, url)
        media_id = annotate_after_kill(tab, server)
    with ReviewServer(
        survey.project_directory, "--labeller", "Ada", port=server.port
    ) as restarted_server:
        if user == "Ada":
            expect(tab["#banner"]).to_contain_text("no longer works")
            assert list_authors(survey) == ["Ada"]
            open_tab(context, survey, restarted_server.url).wait_for_media()
            with create_client(server.origin, server.token) as client:
                assert client.get("/api/photos/1").status_code == 401
        tab.wait_for_media(other_than=media_id)
    assert (tab.get_species(media_id), list_authors(survey)) == (("unknown",), [user])


@mark_firefox
@pytest.mark.parametrize("label_changed", [False, True])
def test_closed_tabs_save_is_resent_only_by_the_same_user(context, survey, cli, label_changed):
    with ReviewServer(survey.project_directory, "--labeller", "Ada") as server:
        tab = open_tab(context, survey, server.url)
        media_id = annotate_after_kill(tab, server)
        tab.page.close()
    if label_changed:
        import_label(cli, survey, media_id, "fox")
    with ReviewServer(
        survey.project_directory, "--labeller", "Ada", port=server.port
    ) as restarted_server:
        open_tab(context, survey, create_link(cli, restarted_server)).wait_for_media()
        assert list_authors(survey) == []
        tab = open_tab(context, survey, restarted_server.url)
        if label_changed:
            expected = f"Not saved: “unknown” for {get_path(survey, media_id)}. This was labelled"
            expect(tab["#banner"]).to_contain_text(expected)
        else:
            tab.expect_status("Saved unknown")
    assert list_authors(survey) == ([] if label_changed else ["Ada"])


def test_save_is_retried_after_a_gateway_error_and_a_reload(context, survey):
    def drop_response(route):
        route.fetch()
        route.fulfill(status=502)

    with ReviewServer(survey.project_directory, "--labeller", "Ada") as server:
        tab = open_tab(context, survey, server.url)
        tab.page.on("dialog", lambda dialog: dialog.accept())
        for handle_save in (lambda route: route.fulfill(status=502), drop_response):
            media_id = tab.wait_for_media()
            context.route("**/api/save", handle_save)
            tab.press_keys(".")
            expect(tab["#banner"]).to_contain_text("being sent again")
            tab.page.reload()
            expect(tab["#banner"]).to_contain_text("being sent again")
            context.unroute_all(behavior="wait")
            tab.wait_for_media(other_than=media_id)
            expect(tab["#banner"]).to_be_hidden()
    assert list_authors(survey) == ["Ada", "Ada"]
