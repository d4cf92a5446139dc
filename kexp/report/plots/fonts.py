"""Installed fonts for the characters that matplotlib's own font lacks."""

from functools import cache
from pathlib import Path

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

FAMILY = "DejaVu Sans"


def families_for(text: str) -> list[str]:
    """The font families that between them can draw the text, as far as any installed ones can."""
    return list(dict.fromkeys([FAMILY, *map(_family_with, sorted(set(text)))]))


@cache
def _family_with(character: str) -> str:
    if font_manager.get_font(font_manager.findfont(FAMILY)).get_char_index(ord(character)):
        return FAMILY
    for path in _installed():
        if (font := _opened(path)) and font.get_char_index(ord(character)):
            return _registered(path)
    return FAMILY


@cache
def _installed() -> list[str]:
    """Font files, the plain sans-serif ones first. Matplotlib's cached list misses any installed since."""

    def fanciness(path: str) -> tuple[bool, bool, str]:
        name = Path(path).name.lower()
        styled = any(word in name for word in ("bold", "italic", "oblique", "light", "thin", "black", "last"))
        return styled, not ("sans" in name or "gothic" in name), name

    return sorted(font_manager.findSystemFonts(), key=fanciness)


def _opened(path: str) -> FT2Font | None:
    try:
        font = FT2Font(path)
    except (OSError, RuntimeError):
        return None
    return font if font.scalable else None


@cache
def _registered(path: str) -> str:
    font_manager.fontManager.addfont(path)
    return FT2Font(path).family_name
