"""Works out what Word does not store in a paragraph: its inherited formatting and its number."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple
from xml.etree.ElementTree import Element

from .blocks import BULLET
from .ooxml import Part, whole_number

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
VALUE = f"{W}val"

Settings = dict[str, str]
"""The value of each property, by its name without the namespace."""

NUMBER_FORMS = {"a": "lowerLetter", "A": "upperLetter", "i": "lowerRoman", "I": "upperRoman"}
"""Word's names for the forms that HTML and OpenDocument name by their first number."""

_MAX_INHERITANCE = 30
_LEVELS = 9
_HEADING = re.compile(r"heading ([1-9])|title")
_SLOT = re.compile(r"%([1-9])")
_ROMAN = dict(
    zip(
        ["m", "cm", "d", "cd", "c", "xc", "l", "xl", "x", "ix", "v", "iv", "i"],
        (1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1),
        strict=True,
    )
)


def settings_of(properties: Element | None) -> Settings:
    if properties is None:
        return {}
    numbering = properties.find(f"{W}numPr")
    children = properties if numbering is None else (*properties, *numbering)
    settings = {child.tag[len(W) :]: child.get(VALUE, "1") for child in children}
    fonts = properties.find(f"{W}rFonts") if "rFonts" in settings else None
    if fonts is not None and (font := fonts.get(f"{W}asciiTheme") or fonts.get(f"{W}ascii")):
        settings["font"] = font
    return settings


def is_on(settings: Settings, name: str) -> bool:
    return settings.get(name, "0") not in ("0", "false", "off", "none")


class Styles:
    def __init__(self, document: Part) -> None:
        self._document = document
        self._resolved: dict[tuple[str | None, str], Settings] = {}

    @cached_property
    def _by_id(self) -> dict[str | None, Element]:
        styles = (
            style for part in self._document.related("styles") for style in part.root.findall(f"{W}style")
        )
        return {style.get(f"{W}styleId"): style for style in styles}

    def resolve(self, style_id: str | None, kind: str) -> Settings:
        """A style's "pPr" or "rPr" with all that it inherits, and its `name`, which is always English."""
        if (key := (style_id, kind)) not in self._resolved:
            settings: Settings = {}
            for _ in range(_MAX_INHERITANCE):
                if not style_id or (style := self._by_id.get(style_id)) is None:
                    break
                about = settings_of(style)
                name = about.get("name", "").lower()
                own = {"name": name} | settings_of(style.find(W + kind))
                if level := _HEADING.fullmatch(name):
                    own["outlineLvl"] = str(int(level[1] or 1) - 1)
                settings, style_id = own | settings, about.get("basedOn", "")
            self._resolved[key] = settings
        return self._resolved[key]


class WordList(NamedTuple):
    counter: str
    """Lists of one definition count on from each other."""
    levels: dict[int, Settings]
    restarts: dict[int, int]


class Numbering:
    """Counts the paragraphs of a DOCX or DOC file's lists, as its reader meets them."""

    def __init__(self, find_list: Callable[[str], WordList | None]) -> None:
        self._find_list = find_list
        self._lists: dict[str, WordList | None] = {}
        self._counts: dict[str, dict[int, int]] = {}

    def next_marker(self, settings: Settings) -> tuple[str, int]:
        """Count a paragraph, and give its marker and its depth. Outside a list they are "" and 0."""
        if (list_id := settings.get("numId", "0")) not in self._lists:
            self._lists[list_id] = self._find_list(list_id)
        if not (found := self._lists[list_id]):
            return "", 0
        counter, levels, restarts = found
        by_style = (at for at, level in levels.items() if level.get("pStyle", "") == settings.get("pStyle"))
        at = min(whole_number(settings.get("ilvl"), next(by_style, 0)), _LEVELS - 1)
        level, counts = levels.get(at, {}), self._counts.setdefault(counter, {})
        for above in range(at):
            counts.setdefault(above, whole_number(levels.get(above, {}).get("start"), 1))
        counts[at] = restarts.pop(at, counts[at] + 1 if at in counts else whole_number(level.get("start")))
        for below in range(at + 1, _LEVELS):
            if at < whole_number(levels.get(below, {}).get("lvlRestart"), below):
                counts.pop(below, None)
        if level.get("numFmt", "bullet") == "bullet" and "%" not in level.get("lvlText", ""):
            return BULLET, at + 1

        def spelled(slot: re.Match[str]) -> str:
            form = "" if is_on(level, "isLgl") else levels.get(int(slot[1]) - 1, {}).get("numFmt", "")
            return spell_number(counts.get(int(slot[1]) - 1, 1), form)

        return _SLOT.sub(spelled, level.get("lvlText", "")[:100]).strip(), at + 1


class ListDefinitions:
    """The lists that a DOCX file defines, for `Numbering`."""

    def __init__(self, document: Part, styles: Styles) -> None:
        parts = document.related("numbering")
        root = parts[0].root if parts else Element("")
        self._styles = styles
        self._instances = {each.get(f"{W}numId"): each for each in root.findall(f"{W}num")}
        self._definitions = {each.get(f"{W}abstractNumId"): each for each in root.findall(f"{W}abstractNum")}

    def find(self, list_id: str) -> WordList | None:
        if list_id not in self._instances:
            return None
        counter = settings_of(self._instances[list_id]).get("abstractNumId", "")
        if style := settings_of(self._definitions.get(counter)).get("numStyleLink"):
            linked = self._instances.get(self._styles.resolve(style, "pPr").get("numId"))
            counter = settings_of(linked).get("abstractNumId", "")
        overrides = self._instances[list_id].findall(f"{W}lvlOverride")
        holders = (self._definitions.get(counter, Element("")), *overrides)
        levels = (level for holder in holders for level in holder.findall(f"{W}lvl"))
        starts = {
            whole_number(each.get(f"{W}ilvl")): settings_of(each).get("startOverride") for each in overrides
        }
        return WordList(
            counter,
            {whole_number(level.get(f"{W}ilvl")): settings_of(level) for level in levels},
            {at: whole_number(start) for at, start in starts.items() if start},
        )


def spell_number(number: int, form: str) -> str:
    text = ""
    if form.endswith("Letter") and 0 < number < 1000:
        text = chr(ord("a") + (number - 1) % 26) * ((number - 1) // 26 + 1)
    elif form.endswith("Roman") and 0 < number < 4000:
        for numeral, value in _ROMAN.items():
            times, number = divmod(number, value)
            text += numeral * times
    elif form != "none":
        text = f"{number:02}" if form == "decimalZero" else str(number)
    return text.upper() if form.startswith("upper") else text
