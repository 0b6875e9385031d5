"""A page object for one browser tab of the review page."""

import json

from playwright.sync_api import expect

from camtrap_al.domain.annotation import Observation
from camtrap_al.services.annotation.annotations import Annotation
from camtrap_al.services.annotation.recording import record_annotations
from tests.projects import FRAMES_PER_BURST
from tests.web.browser_actions import TIMEOUT_MS

expect.set_options(timeout=TIMEOUT_MS)

MODIFIER_BITS = {"Alt": 1, "Control": 2, "Shift": 8}  # of the DevTools protocol

# Firefox also runs it in the blank page that a tab starts with, which has no storage.
INITIAL_VIEW_SCRIPT = """if (location.host) {
  sessionStorage.getItem("view") ?? sessionStorage.setItem("view", %s);
  sessionStorage.getItem("run") ?? sessionStorage.setItem("run", %s);
}"""


def mark_firefox(test):
    """Mark `test` to run in Firefox as well as Chromium, and return it."""
    test.runs_in_firefox = True
    return test


def mark_quick(test):
    """Mark `test` to run in `make test`, and return it."""
    test.is_quick = True
    return test


def get_burst_ids(media_id):
    """Return the media IDs of the synthetic burst that contains `media_id`."""
    first_id = media_id - (media_id - 1) % FRAMES_PER_BURST
    return set(range(first_id, first_id + FRAMES_PER_BURST))


class ReviewPage:
    """Operates a Playwright page through user input. Indexing by selector returns a locator."""

    def __init__(self, page, survey):
        self.page, self.survey = page, survey
        self.true_species = dict(enumerate(survey.true_labels.values(), 1)) if survey else {}

    @classmethod
    def open_tab(cls, context, server, survey, **view):
        """Return a new tab of `server` in `context`, with the `TabView` fields in `view`."""
        page = context.new_page()
        page.add_init_script(
            INITIAL_VIEW_SCRIPT % (json.dumps(json.dumps(view)), json.dumps(server.token))
        )
        page.goto(server.url)
        return cls(page, survey)

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def wait_for_media(self, other_than=None):
        """Wait until a media other than `other_than` accepts input, and return its ID."""
        selector = (
            f'#media:visible:not([data-media-id=""], [data-media-id="{other_than}"])[data-media-id]'
        )
        return int(self[f'[data-ready="true"] {selector}'].get_attribute("data-media-id"))

    def press_keys(self, *keys):
        """Press each of `keys` that starts with a capital, as a key name, and type the others."""
        for key in keys:
            (self.page.keyboard.press if key[0].isupper() else self.page.keyboard.type)(key)

    def press_physical_key(self, key, code, *modifiers, **fields):
        """Press the key at position `code`, on which the layout types `key`. Chromium only."""
        event = {"key": key, "code": code, "modifiers": sum(map(MODIFIER_BITS.get, modifiers))}
        text = {"text": key} if len(key) == 1 and not modifiers else {}
        devtools = self.page.context.new_cdp_session(self.page)
        devtools.send("Input.dispatchKeyEvent", {"type": "keyDown"} | event | text | fields)
        devtools.send("Input.dispatchKeyEvent", {"type": "keyUp"} | event)
        devtools.detach()

    def click_buttons(self, *texts):
        """Click the first visible button that contains each of `texts`."""
        for text in texts:
            self["button:visible"].filter(has_text=text).first.click()

    def wait_for_dialog(self):
        """Wait until the prompt accepts input, and return its title."""
        return self['#prompt[open][data-ready="true"] h2'].inner_text()

    def annotate_with_keys(self, *keys):
        """Press `keys`, wait for the next media, and return the ID of the annotated one."""
        media_id = self.wait_for_media()
        self.press_keys(*keys)
        self.wait_for_media(other_than=media_id)
        return media_id

    def get_species_keys(self, name):
        """Return the keys that enter species `name`."""
        if name == "empty":
            return ["0"]
        return [self.get_number_keys()[name]] if name in self.get_number_keys() else [name, "Enter"]

    def get_number_keys(self):
        """Return the number key of each species that has one."""
        texts = self["#choices .number"].all_text_contents()
        return {text[1:]: text[0] for text in texts}

    def annotate_correctly(self):
        """Annotate the displayed media with its true species, and return its ID."""
        return self.annotate_with_keys(
            *self.get_species_keys(self.true_species[self.wait_for_media()])
        )

    def select_queue(self, title):
        """Select the queue named `title`."""
        self["#queue"].focus()
        self["#queue"].select_option(label=title)

    def wait_for_tiles(self):
        """Wait until the grid can be confirmed, and return its media IDs."""
        expect(self['[data-ready="true"] #grid:visible']).to_be_visible()
        return self["#grid figure"].evaluate_all(
            "tiles => tiles.map(tile => +tile.dataset.mediaId)"
        )

    def get_captions(self):
        """Return the caption of each tile."""
        return self["#grid span"].all_text_contents()

    def expect_status(self, text):
        """Wait until the status message contains `text`."""
        expect(self["#status-message"]).to_contain_text(text)

    def get_labels(self):
        """Return the project's current labels, by media ID."""
        with self.survey.open_project() as project:
            return {label.media_id: label for label in project.labels.list_current_labels()}

    def get_species(self, media_id):
        """Return the species of the current label of `media_id`."""
        return self.get_labels()[media_id].species

    def import_label(self, media_id, species, author="Ada"):
        """Record `species` for `media_id` directly in the project, as a sheet import does."""
        annotation = Annotation(media_id, (Observation(species),))
        with self.survey.open_project() as project:
            record_annotations(project, [annotation], author=author, source="sheet.csv")
