"""Fixtures for the browser tests."""

import os
from contextlib import ExitStack
from functools import cache
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

from tests.projects import create_synthetic_survey
from tests.web.browser_actions import ReviewServer, create_context, find_browser, launch_browser
from tests.web.review_page import ReviewPage


def pytest_generate_tests(metafunc):
    """Parametrise browser tests by `browser_kind`. They are slow without `mark_quick`."""
    if "browser_kind" in metafunc.fixturenames:
        flags, slow_marks = vars(metafunc.function), [pytest.mark.slow]
        chromium = pytest.param("chromium", marks=[] if "is_quick" in flags else slow_marks)
        firefox = [pytest.param("firefox", marks=slow_marks)] * ("runs_in_firefox" in flags)
        metafunc.parametrize("browser_kind", [chromium, *firefox])


@pytest.fixture(scope="package")
def browser_factory():
    """A function that returns the browser of a kind, launching it on first use."""
    browsers_by_kind = {}

    def get_browser(browser_kind):
        if not find_browser(browser_kind) and not os.environ.get("CI"):
            pytest.skip(
                f"needs {browser_kind} on PATH, or named by the {browser_kind.upper()} variable"
            )
        if browser_kind not in browsers_by_kind:
            browsers_by_kind[browser_kind] = launch_browser(playwright, browser_kind)
        return browsers_by_kind[browser_kind]

    with sync_playwright() as playwright:
        yield get_browser
        for browser in browsers_by_kind.values():
            browser.close()


@pytest.fixture
def browser(browser_factory, browser_kind):
    """The browser of `browser_kind`."""
    return browser_factory(browser_kind)


@pytest.fixture
def context(browser):
    """A browser context that fails on script errors, remote requests and tokens in URLs."""
    with create_context(browser) as context:
        errors, urls = [], []
        context.on("weberror", lambda event: errors.append(event.error))
        context.on(
            "console",
            lambda message: "Content Security" in message.text and errors.append(message.text),
        )
        context.on("request", lambda request: urls.append(urlsplit(request.url)))
        yield context
    assert errors == []
    assert {url.hostname for url in urls} <= {"127.0.0.1"}
    assert not any("token" in url.path + url.query for url in urls)


@pytest.fixture
def trained_survey(survey):
    """A survey with 30 training labels."""
    survey.record_true_labels(survey.list_paths(held_out=False)[:90:3])
    return survey


@pytest.fixture(scope="package")
def server_factory(tmp_path_factory):
    """A function that returns one server per browser kind, so that a new name is new in both."""

    @cache
    def start_server(browser_kind):
        survey = create_synthetic_survey(tmp_path_factory.mktemp(browser_kind), 5, 600)
        survey.record_true_labels(survey.list_paths(held_out=False)[:180:3])
        return servers.enter_context(
            ReviewServer(survey.project_directory, "--labeller", "Ada")
        ), survey

    with ExitStack() as servers:
        yield start_server


@pytest.fixture
def shared_server(server_factory, browser_kind):
    """A (server, survey) pair with a model. It is shared, so it has other tests' labels."""
    return server_factory(browser_kind)


@pytest.fixture
def tab(context, shared_server):
    """A tab of the shared server, in the `learn` queue."""
    return ReviewPage.open_tab(context, *shared_server, queue="learn")
