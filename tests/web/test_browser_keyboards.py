"""Browser tests of keyboard layouts, modifiers, input methods and key repeat."""

from playwright.sync_api import expect

from camtrap_al.domain.annotation import Observation

# The DevTools protocol cannot set the AltGraph state, which is how Linux reports AltGr.
DISPATCH_WITH_ALT_GRAPH = """([key, code]) => document.activeElement.dispatchEvent(
  new KeyboardEvent("keydown", {key, code, modifierAltGraph: true, bubbles: true}))"""


def enter_annotation(tab, *keys):
    """Return the observations that `keys` save. A tuple is a character and its number row key."""
    media_id = tab.wait_for_media()
    for key in keys:
        if isinstance(key, tuple):
            tab.press_physical_key(key[0], f"Digit{key[1]}")
        else:
            tab.press_keys(key)
    tab.wait_for_media(other_than=media_id)
    return tab.get_labels()[media_id].observations


def assert_unannotated(tab, media_id):
    """Assert that `media_id` is still displayed, by annotating it as `unknown`."""
    tab.press_keys("Escape")
    assert tab.annotate_with_keys(".") == media_id
    assert tab.get_species(media_id) == ("unknown",)


def test_azerty_number_row_enters_digits_without_shift(tab):
    tab.wait_for_media()
    first_species = next(iter(tab.get_number_keys()))
    assert enter_annotation(tab, ("&", 1)) == (Observation(first_species),)
    assert enter_annotation(tab, ("à", 0)) == (Observation("empty"),)
    observations = enter_annotation(tab, "*", ("é", 2), ("-", 6), "Enter", ("&", 1))
    assert observations == (Observation(first_species, 26),)


def test_number_row_letter_starts_a_name_after_any_pause(tab):
    media_id = tab.wait_for_media()
    tab.press_physical_key("é", "Digit2")
    tab.page.wait_for_timeout(1500)
    expect(tab["#hint"]).to_contain_text("“é” starts a name")
    assert tab.annotate_with_keys("pervier", "Enter") == media_id
    assert tab.get_species(media_id) == ("épervier",)
    assert enter_annotation(tab, ("č", 4), ("á", 8), "p", "Enter") == (Observation("čáp"),)
    observations = enter_annotation(tab, "*", "3", ("é", 2), "pervier", "Enter")
    assert observations == (Observation("épervier", 3),)


def test_single_number_row_letter_is_not_saved_as_a_species(tab):
    media_id = tab.wait_for_media()
    second_species = [*tab.get_number_keys()][1]
    tab.press_physical_key("ě", "Digit2")
    tab.press_keys("Enter")
    assert tab.wait_for_dialog() == "Which species do you mean by “ě”?"
    tab.press_keys("Enter")
    tab.wait_for_media(other_than=media_id)
    assert tab.get_species(media_id) == (second_species,)


def test_name_cannot_lose_its_first_letter_to_the_count(tab):
    tab.wait_for_media()
    tab.press_keys("*")
    tab.press_physical_key("é", "Digit2")
    tab.press_keys("pervier")
    expect(tab["#banner"]).to_contain_text("“é” was read as a digit")
    expect(tab["#species"]).to_have_value("")


def test_alt_gr_and_option_run_the_typed_symbols_command(tab):
    media_id = tab.wait_for_media()
    initial_text = tab["#exposure-text"].inner_text()
    # AltGr without any flag, AltGr on Windows, and Option on a German Mac.
    for digits, modifiers in (("89", ()), ("89", ("Control", "Alt")), ("56", ("Alt",))):
        tab.press_physical_key("]", f"Digit{digits[1]}", *modifiers)
        expect(tab["#exposure-text"]).not_to_have_text(initial_text)
        tab.press_physical_key("[", f"Digit{digits[0]}", *modifiers)
        expect(tab["#exposure-text"]).to_have_text(initial_text)
    tab.page.evaluate(DISPATCH_WITH_ALT_GRAPH, ["]", "Digit9"])
    expect(tab["#exposure-text"]).not_to_have_text(initial_text)
    assert_unannotated(tab, media_id)


def test_system_keys_dead_keys_and_composition_save_nothing(tab):
    media_id = tab.wait_for_media()
    tab.press_physical_key("1", "Digit1", "Alt")
    tab.press_physical_key("0", "Numpad0", "Alt")
    tab.press_physical_key("Dead", "Digit2")
    tab.press_physical_key("Process", "Digit1", windowsVirtualKeyCode=229)
    tab.press_physical_key("Enter", "Enter", windowsVirtualKeyCode=229)
    tab.press_physical_key("1", "Digit1", autoRepeat=True)
    tab.press_physical_key("{", "Digit7")
    expect(tab["#species"]).to_have_value("{")
    assert_unannotated(tab, media_id)


def test_command_characters_on_the_number_row_remain_commands(tab):
    media_id = tab.wait_for_media()
    tab.press_physical_key("+", "Digit1")  # Czech
    expect(tab["#hint"]).to_have_text("Give the first species.")
    tab.press_keys("Escape")
    tab.press_physical_key("-", "Digit6")  # AZERTY
    tab.expect_status("Skipped")
    assert media_id not in tab.get_labels()
    tab.press_physical_key("я", "KeyZ", "Control")
    tab.expect_status("Undid the skip")
