"""Run the `review` command as a subprocess, and launch browsers."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parent.parent.parent
TIMEOUT_MS = int(os.environ.get("REVIEW_TIMEOUT_MS", 180_000))
ALTERNATIVE_EXECUTABLES = {
    "chromium": ("chromium-browser", "google-chrome"),
    "firefox": ("firefox-esr",),
}
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


class ReviewServer:
    """A `review` subprocess on a loopback port, which is stopped on exit from the context."""

    def __init__(self, project_directory, *options, port=0, opens_browser=False):
        """Start the server. With `opens_browser`, the browser's URL is the next line of stdout."""
        browser_options = [] if opens_browser else ["--no-browser"]
        self._start_process(project_directory, "review", *browser_options, "--port", port, *options)

    @classmethod
    def start_with_init(cls, project_directory, media_root, *options):
        """Return a server started by `init media_root --review`, which embeds concurrently."""
        server = cls.__new__(cls)
        server._start_process(project_directory, "init", media_root, "--review", *options)
        return server

    def _start_process(self, project_directory, *arguments):
        command = [sys.executable, "-m", "camtrap_al", "--project", project_directory, *arguments]
        self.process = subprocess.Popen(
            list(map(str, command)),
            env=os.environ | {"BROWSER": "echo %s"},
            stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, cwd=REPOSITORY_ROOT,
        )  # fmt: skip
        self.url = next((line.strip() for line in self.process.stdout if line[:4] == "http"), "")
        assert self.url, self.process.communicate()[1]
        self.origin, _, self.token = self.url.partition("/#token=")
        self.port = int(self.origin.rpartition(":")[2])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.stop()

    def stop(self, stop_signal=signal.SIGTERM):
        """Send `stop_signal`, wait for the process and its workers, and return their output."""
        self.process.send_signal(stop_signal)
        return "".join(self.process.communicate(timeout=TIMEOUT_MS / 1000))


def find_browser(browser_kind):
    """Return the path of the executable of `browser_kind`, or None."""
    names = (
        os.environ.get(browser_kind.upper(), browser_kind),
        *ALTERNATIVE_EXECUTABLES[browser_kind],
    )
    return next(filter(None, map(shutil.which, names)), None)


def launch_browser(playwright, browser_kind="chromium"):
    """Return a headless browser of `browser_kind`."""
    path = find_browser(browser_kind)
    assert path, f"needs {browser_kind} on PATH, or named by the {browser_kind.upper()} variable"
    if browser_kind == "chromium":
        return playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)
    # An unpatched Firefox, over WebDriver BiDi.
    return playwright.firefox.launch(
        channel="moz-firefox", executable_path=path, timeout=TIMEOUT_MS
    )


def create_context(browser, width=1280, height=720, **options):
    """Return a browser context without media emulation, which unpatched Firefox lacks."""
    features = dict.fromkeys(
        ["color_scheme", "reduced_motion", "forced_colors", "contrast"], "null"
    )
    context = browser.new_context(viewport={"width": width, "height": height}, **features | options)
    context.set_default_timeout(TIMEOUT_MS)
    return context
