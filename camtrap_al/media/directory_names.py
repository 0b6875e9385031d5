"""Classify directory names as card subdirectories, visits, species or camera positions."""

import re
from functools import lru_cache

from camtrap_al.media.file_names import get_directory

# A camera creates a subdirectory every few thousand files. Inside DCIM, any three digits and up to
# five more characters match. Elsewhere only known manufacturers' names match, because a name such
# as 100NORTH may be a site.
_CARD_SUBDIRECTORIES = re.compile(
    r"""(^|/) (
        DCIM (/\d{3}\w{0,5})?
      | \d{3} (RECNX | EK\d{3} | _BTCF | MEDIA | DSCIM | CUDDY | STLTH | MFCAM
               | CANON | NIKON | GOPRO | OLYMP | MSDCF | _PANA | _FUJI)
    )$""",
    re.IGNORECASE | re.VERBOSE,
)

_MONTH = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?)"
)
# French, Spanish, Portuguese, German and Dutch. These match only next to a year.
_OTHER_MONTH = (
    "(janvier|f[eé]vrier|mars|avril|mai|juin|juillet|ao[uû]t|(sept|oct|nov|d[eé]c)(e|o|ie)m?bre"
    "|enero|febrero|marzo|abril|mayo|ju[nl][ih]o|agosto|octubre|diciembre|janeiro|fevereiro|março"
    "|maio|(set|nov|dez)embro|outubro|januari?|februari?|märz|maart|mei|ju[nl]i|augustus|oktober"
    "|dezember)"
)
_SEASON = "(spring|summer|autumn|fall|winter|wet|dry)"
_YEAR, _MM, _DD = r"(19|20)\d\d", "(0[1-9]|1[0-2])", r"([0-2]\d|3[01])"
_DAY = r"[0-3]?\d(st|nd|rd|th)?"
# In these patterns, one space matches any run of spaces, dots, hyphens and underscores.
_DATE = (
    rf"({_YEAR} ?{_MM} ?{_DD}|{_YEAR} [01]?\d( {_DAY})?|{_DAY} {_DAY} ({_YEAR}|\d\d)|{_MM} {_YEAR}"
    rf"|{_DD}{_DD}{_YEAR}|({_DAY} ?)?{_MONTH} ?({_DAY} ?)?({_YEAR}|\d\d)|{_DAY} ?{_MONTH}"
    rf"|{_YEAR} ?({_MONTH}( ?{_DAY})?|{_SEASON})|{_SEASON}( season)? ?{_YEAR}|{_MONTH}"
    rf"|({_DAY} ?)?{_OTHER_MONTH} ?{_YEAR}|{_YEAR} ?({_OTHER_MONTH}|q[1-4]|(w|wk|week) ?\d\d?))"
)
_OCCASION = (
    "(visit|check|checked|round|session|download|service|collection|collected|retrieval"
    "|retrieved|pickup|trip|card|sd|sd ?card|roll|batch|week|month|season|period"
    "|visite|relevé|releve|visita|revisión|revision|kontrolle)"
)
_ORDINAL = (
    r"(first|second|third|fourth|fifth|sixth|seventh|eighth|ninth|tenth|last|final"
    r"|\d\d?(st|nd|rd|th))"
)
_VISIT = (  # this and `_VISIT_AFFIX` are compiled lazily, because most commands use neither
    rf"{_DATE}( (to )?{_DATE})?|({_OCCASION} ?(no )?\d{{1,3}}|{_ORDINAL} ?{_OCCASION})( {_DATE})?"
    rf"|{_OCCASION} ?({_DATE}|[a-h])|{_DATE} {_OCCASION}( ?\d\d?)?|\d\d?(st|nd|rd|th)"
)
# Visit formats that cannot be part of an adjacent station name.
_UNAMBIGUOUS_VISIT = (
    rf"{_YEAR} ?{_MM} ?{_DD}|{_DD} {_DD} {_YEAR}|({_DAY} ?)?{_MONTH} ?({_DAY} )?{_YEAR}"
    rf"|{_OCCASION} ?\d\d?|{_ORDINAL} {_OCCASION}"
).replace(" ", "[ ._-]")
_VISIT_AFFIX = (
    rf"(?i)^(?:{_UNAMBIGUOUS_VISIT})[ _-]+(?=\w)|(?<=[^\W_])[ _-]+(?:{_UNAMBIGUOUS_VISIT})$"
)
_CARD_NUMBER = re.compile(r"(DCIM|\d{3}\w{5})( \(\d+\)|[ _-]\d\d?)", re.IGNORECASE)
_CAMERA_POSITION = re.compile(
    r".|(cam|camera) ?.?|left|right|front|back|up|down|upper|lower|top|bottom|in|out"
    r"|(north|south)? ?(east|west)?|[ns][ew]"
)
_MEDIA_TYPE_NAME = re.compile("(photo|picture|image|still|video|movie|clip)s?")
_COPY_MARKER = re.compile(r" - copy( \(\d+\))?$| copy( \d+)?$|^copy of ", re.IGNORECASE)

_NO_ANIMAL = re.compile(
    "empty|empties|blanks?|nothing|no animals?|ghosts?|misfires?|false triggers?|unknown"
    "|unidentified|vide|leer|vac[ií]os?"
)
_ANIMAL = re.compile(
    "(aardvark|agouti|animal|antelope|armadillo|baboon|badger|bandicoot|bat|bear|beaver|bird|bison"
    "|boar|bobcat|buffalo|bushbuck|bushpig|caracal|caribou|cat|cattle|chamois|cheetah|chimpanzee"
    "|chipmunk|civet|coati|cougar|cow|coyote|crow|deer|dingo|dog|duck|duiker|echidna|elephant|elk"
    "|fisher|fox|gazelle|genet|giraffe|goat|gorilla|grouse|hare|hedgehog|hippo|hog|horse|human"
    "|hya?ena|impala|jackal|jaguar|kangaroo|kudu|leopard|lion|lynx|macaque|marten|mongoose|monkey"
    "|moose|mouflon|mouse|muntjac|ocelot|o?possum|otter|paca|pangolin|peccary|people|person"
    "|pheasant|pig|polecat|porcupine|puma|rabbit|raccoon|rat|rhino|rodent|sambar|serval|sheep"
    "|skunk|squirrel|stoat|tapir|tiger|turkey|vehicle|wallaby|warthog|weasel|wildebeest|wolf"
    "|wolverine|wombat|zebra|renard|chevreuil|sanglier|blaireau|cerf|fuchs|reh|dachs|wildschwein"
    "|zorro|corzo|jabal[ií]|venado)(e?s)?"
)
_GENUS = re.compile(
    "(alces|bos|canis|capreolus|cervus|cuniculus|dama|dasyprocta|didelphis|equus|felis|homo"
    "|leopardus|lepus|lynx|martes|meles|mustela|odocoileus|panthera|procyon|puma|sciurus|sus"
    "|tragelaphus|ursus|vulpes) [a-z]+(us|a|um|is|es|or|ns|x|o|ii)"
)


def get_card_directory(path: str) -> str:
    """Return the directory of `path` without the camera's `DCIM/100RECNX`-style subdirectories."""
    return _strip_card_subdirectories(get_directory(path))


@lru_cache(maxsize=1024)
def _strip_card_subdirectories(directory: str) -> str:
    return _CARD_SUBDIRECTORIES.sub("", directory)


def is_visit(name: str) -> bool:
    """Return whether `name` denotes a visit, such as 2024-05-17, check2 or First_visit."""
    return len(name) < 60 and bool(re.fullmatch(_VISIT, _normalise_words(name)))


def strip_visit(name: str) -> str:
    """Return `name` without a visit prefix or suffix.

    `North_2024-05-17`, `20240517 North` and `North check 2` all become `North`.
    """
    return name if is_visit(name) else re.sub(_VISIT_AFFIX, "", name, count=1)


def strip_card_number(name: str) -> str:
    """Return `name` without a duplicate-card suffix: `100RECNX (2)` becomes `100RECNX`."""
    match = _CARD_NUMBER.fullmatch(name)
    return match[1] if match and not _strip_card_subdirectories(match[1]) else name


def is_year(name: str) -> bool:
    """Return whether `name` is a year from 1900 to 2099."""
    return bool(re.fullmatch(_YEAR, name))


def is_media_type_name(name: str) -> bool:
    """Return whether `name` is a media type, such as `Photos` or `video`."""
    return bool(_MEDIA_TYPE_NAME.fullmatch(_normalise_words(name)))


def is_no_animal_name(name: str) -> bool:
    """Return whether `name` denotes empty or unidentified frames, such as `Blanks`."""
    return bool(_NO_ANIMAL.fullmatch(_normalise_words(name)))


def is_species(name: str) -> bool:
    """Return whether `name` is a common species, as `Red_fox` is and `Fox Hollow` is not."""
    words = _normalise_words(name)
    last_word = words.rpartition(" ")[2]
    return bool(_ANIMAL.fullmatch(last_word) or _GENUS.fullmatch(words) or is_no_animal_name(name))


def is_camera_position(name: str) -> bool:
    """Return whether `name` identifies a camera within a station, such as `left` or `cam2`."""
    return bool(_CAMERA_POSITION.fullmatch(_normalise_words(name)))


def strip_copy_marker(name: str) -> str:
    """Return `name` without a file manager's copy marker: `North - Copy` becomes `North`."""
    return _COPY_MARKER.sub("", name)


def _normalise_words(name: str) -> str:
    return re.sub(r"[\s._,#()-]+", " ", name.casefold()).strip()
