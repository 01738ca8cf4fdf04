"""Keep the user's text from spelling a model's special tokens, which end a turn or open one.

A space after a token's first character makes it ordinary text, which still reads the same.
"""

import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from fr_hpc.models import weights

Defuse = Callable[[str], str]

# Common in documents, and in no chat template. "<s>" is a token.
_HTML = "a|b|i|u|p|br|hr|em|strong|su[bp]|code|pre|div|span|[ou]l|li|h[1-6]|table|t[rdh]"
_TOKEN_SHAPE = re.compile(
    rf"""
      [<＜〈◁] (?= [|｜] | (?!/?(?:{_HTML})>) [^\s<>]{{1,64}} [>＞〉▷] )  # <|im_end|>, </s>, <eos>
    | [\[［] (?= [|｜] | /?@?g?[A-Z][A-Z_\d]{{2,32}}@? [\]］] )  # [|user|], [/INST], [gMASK]
    | \[ (?= [a-z_]{{3,16}}\d{{1,5}} \] )  # [unused9], [control_8]
    | \[ (?= e~\[ ) | \] (?= ~!?b[\[\]] )  # MiniMax
    | > (?= >[A-Z_]{{1,32}}<< )  # Falcon
    """,
    re.VERBOSE,
)


def defuse(text: str) -> str:
    """For any model: break whatever has the shape of a special token, in any family."""
    may_have_one = any(bracket in text for bracket in "<＜〈◁[［]>")  # far quicker than the pattern
    return _TOKEN_SHAPE.sub(r"\g<0> ", text) if may_have_one else text


def defuser_for(tokenizer: Any) -> Defuse:
    """Breaks the tokens of this `tokenizers.Tokenizer`, and changes no other text."""
    # Some that aren't marked special, such as "<think>", steer a model all the same.
    tokens = [
        token.content
        for token in tokenizer.get_added_tokens_decoder().values()
        if len(token.content) > 1 and (token.special or re.search(r"[^\w\s▁]", token.content))
    ]
    firsts = {token[0] for token in tokens}
    rests = {c: "|".join(re.escape(t[1:]) for t in tokens if t[0] == c) for c in firsts}
    starts = re.compile("|".join(f"{re.escape(c)}(?={rests[c]})" for c in firsts) or "(?!)")
    normalizer = tokenizer.normalizer

    def defuse_own(text: str) -> str:
        if text.isascii() and not any(first in text for first in firsts):
            return text
        # JSON can carry half of a surrogate pair, which tokenizers refuse. It becomes "?".
        text = starts.sub(r"\g<0> ", text.encode(errors="replace").decode())
        # A tokenizer may fold "［SEP］" into its token, or drop a control character within one.
        normal, found = starts.subn(r"\g<0> ", normalizer.normalize_str(text) if normalizer else "")
        return normal if found else text

    return defuse_own


def defuser_of(models: Iterable[str]) -> Defuse:
    """By a served model's own tokenizer where its files are here, and otherwise by shape."""
    for folder in filter(None, map(weights.snapshot, models)):
        if (file := folder / "tokenizer.json").is_file():
            return _from_file(str(file))
    return defuse


@cache
def _from_file(path: str) -> Defuse:
    from tokenizers import Tokenizer

    try:
        return defuser_for(Tokenizer.from_file(path))
    except Exception:  # its only kind of error; the server's own version may read a newer format
        return defuse
