"""Browser tests of mouse input, number key bindings and small viewports."""

import pytest
from playwright.sync_api import expect

from camtrap_al.domain.annotation import Observation
from tests.projects import create_synthetic_survey
from tests.web.browser_actions import ReviewServer, create_context
from tests.web.review_page import ReviewPage, mark_firefox

SPECIES_NAMES = [
    "white_tailed_deer", "red brocket deer", "collared peccary", "common opossum", "agouti", "paca",
    "odocoileus virginianus", "great tinamou", "european hare", "white-nosed coati", "ocelot",
]  # fmt: skip

FIND_OVERFLOW_SCRIPT = """() => [...document.querySelectorAll(
    "button, select, input, #choices span, #grid span, "
    + "#survey-progress-text, #hint, #instruction-text")]
  .filter((node) => node.checkVisibility())
  .filter((node) => {
    const box = node.getBoundingClientRect();
    const isClipped = node.matches("button, span, p") && node.clientWidth
      && (node.scrollWidth > node.clientWidth + 1 || node.scrollHeight > node.clientHeight + 3);
    return isClipped || box.left < 0 || box.right > innerWidth || box.bottom > innerHeight;
  })
  .map((node) => node.id || node.textContent)"""


@pytest.fixture(scope="module")
def many_species_server(tmp_path_factory):
    """A (server, survey) pair with more species than number keys."""
    species_fractions = dict.fromkeys(SPECIES_NAMES, 1 / len(SPECIES_NAMES))
    survey = create_synthetic_survey(
        tmp_path_factory.mktemp("many"), 5, 300, species_fractions=species_fractions
    )
    survey.record_true_labels(survey.list_paths(held_out=False)[:360:3])
    with ReviewServer(survey.project_directory) as server:
        yield server, survey


@mark_firefox
def test_mouse_input_sets_count_cancels_and_selects_any_species(context, many_species_server):
    tab = ReviewPage.open_tab(context, *many_species_server, queue="learn")
    media_id = tab.wait_for_media()
    bound_name, unbound_name = (
        next(iter(tab.get_number_keys())),
        min({*SPECIES_NAMES} - {*tab.get_number_keys()}),
    )
    tab.click_buttons("Two species")
    tab["#choices .number"].first.click()
    expect(tab["#hint"]).to_contain_text(f"So far: {bound_name}")
    tab.click_buttons("Cancel two")
    for selector in (
        "#increment-count",
        "#increment-count",
        "#increment-count",
        "#decrement-count",
    ):
        tab[selector].click()
    tab.click_buttons("Details")
    tab["[name=sex]"].select_option("female")
    tab.click_buttons("All species")
    tab["#picker li button"].filter(has_text=unbound_name).click()
    tab.wait_for_media(other_than=media_id)
    assert tab.get_labels()[media_id].observations == (
        Observation.from_attributes(unbound_name, 2, {"sex": "female"}),
    )


def test_number_key_binding_persists(context, many_species_server):
    tab = ReviewPage.open_tab(context, *many_species_server, queue="learn")
    tab.wait_for_media()
    tab.click_buttons("All species")
    tab.page.get_by_label("Key for ocelot").select_option("3")
    tab.click_buttons("Close")
    number_keys = tab.get_number_keys()
    assert (len(number_keys), number_keys["ocelot"]) == (9, "3")
    assert tab.get_species(tab.annotate_with_keys("3")) == ("ocelot",)
    assert tab.get_number_keys() == number_keys
    tab.select_queue("Find paca")
    tab.wait_for_tiles()
    assert tab.get_number_keys() == number_keys
    tab.page.reload()
    tab.wait_for_tiles()
    assert tab.get_number_keys() == number_keys


@mark_firefox
@pytest.mark.parametrize(("width", "height"), [(1024, 640), (819, 520)])  # the second: at 125%
def test_no_element_overflows_a_small_viewport(browser, many_species_server, width, height):
    with create_context(browser, width, height) as context:
        tab = ReviewPage.open_tab(context, *many_species_server, queue="learn")
        tab.annotate_correctly()
        assert tab.page.evaluate(FIND_OVERFLOW_SCRIPT) == []
        tab.select_queue("Find agouti")
        tab.wait_for_tiles()
        assert tab.page.evaluate(FIND_OVERFLOW_SCRIPT) == []
        tab.click_buttons("Browse")
        expect(tab["#instruction-text"]).to_contain_text("1 to ")
        tab.wait_for_tiles()
        assert tab.page.evaluate(FIND_OVERFLOW_SCRIPT) == []
