"""The shapes that a text's layout is read into."""

from typing import Literal, NamedTuple

Span = tuple[int, int]
Kind = Literal["heading", "prose", "item", "row", "field", "code"]

# Ranks of headings after Markdown's six: a line in bold, and a short line that stands alone.
BOLD_LINE, BARE_LINE = 7, 8


class Label(NamedTuple):
    """What stands above a block: a heading, a lead-in, a field's path, or a table's header."""

    span: Span
    text: str  # empty for a table's header, whose words each row has already
    is_heading: bool = False


class Block(NamedTuple):
    kind: Kind
    span: Span
    # A heading's rank. For the rest, how far it is nested: a lead-in covers what is deeper.
    depth: int = 0
    said: str | None = None  # its words, where they aren't simply those of its span
    context: tuple[Label, ...] = ()
    fence: Span | None = None  # the fence that it stands in, beyond which a heading heads nothing
