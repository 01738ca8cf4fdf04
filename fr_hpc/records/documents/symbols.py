"""Text in a font of symbols, where an "m" shows as "μ" and a "ü" as a tick."""

from collections import defaultdict

from mammoth.docx.dingbats import dingbats

PRIVATE = "\uf000"  # Office also saves the letters of such a font from here on
_FONTS: dict[str | None, dict[int, int]] = defaultdict(dict)
for (_font, _code), _shown in dingbats.items():
    _FONTS[_font] |= {_code: _shown, ord(PRIVATE) + _code: _shown}


def as_shown(text: str, font: str | None) -> str:
    return text.translate(_FONTS[font]) if font in _FONTS else text
