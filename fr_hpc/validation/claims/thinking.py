"""A model's notes to itself, and its chat template's tokens: no part of its answer."""

import re
from collections.abc import Iterable, Iterator

from fr_hpc.text.blocks import Span
from fr_hpc.text.markup import ERASED
from fr_hpc.text.struck import without_struck

_NAMES = ("think", "thinking", "thought", "reasoning", "scratchpad", "seed:think", "mm:think")
_CLOSING = {
    **{f"<{name}>": f"</{name}>" for name in _NAMES},
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|start_thinking|>": "<|end_thinking|>",
    "<|inner_prefix|>": "<|inner_suffix|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis": "<|channel|>final",
    "<|channel|>commentary to=": "<|channel|>final",
    "here are my reasoning steps:": "[begin final response]",
    "here is my thought process:": "here is my response:",
}
# It ends a channel's message, but also some models' whole answer.
_MESSAGE_END = "<|end|>"
_TAG = re.compile(
    "|".join(map(re.escape, [*_CLOSING, *_CLOSING.values(), _MESSAGE_END])),
    re.IGNORECASE | re.ASCII,
)
_ROLE = r"(?:assistant|user|system|model)\b"
_TOKEN = re.compile(
    rf"(?:<\|(?:im_start|start|start_header_id|header_start|start_of_role)\|>|<start_of_turn>"
    rf"|<\|turn>) ?{_ROLE}|<\|channel\|>(?:final|commentary)|<\|constrain\|>\w*"
    r"|<[|｜][\w▁]{1,40}[|｜]>|\[\|\w{1,40}\|\]|<turn\|>|<(?:end_of_turn|eos|bos|pad)>|<seed:[be]os>"
    r"|</?(?:s|response)>|\[(?:/?INST|EOS|END FINAL RESPONSE)\]"
)


def thinking(text: str) -> Iterator[Span]:
    """A model's notes to itself. The opening or the closing tag may be missing."""
    if at := _bare_channels(text):
        yield 0, at
    opening: re.Match[str] | None = None
    for tag in _TAG.finditer(text, at):
        name = tag[0].lower()
        if opening:
            is_channel = opening[0].startswith("<|channel|>")
            closes = name == _CLOSING[opening[0].lower()] or (is_channel and name == _MESSAGE_END)
            if (closes or name.startswith("</think")) and text[tag.start() - 1] != "`":
                yield opening.start(), (at := tag.end())
                opening = None
        elif name == _MESSAGE_END or _is_mentioned(text, tag):
            continue
        elif name in _CLOSING:
            opening = tag
        # Some templates put the opening tag in the prompt. Plain words close only what they open.
        elif not at and not name[0].isalpha():
            yield 0, (at := tag.end())
    # Thinking that was cut off starts a line, and is no sentence about the tag.
    if opening and not opening[0][0].isalpha():
        line = text[at : opening.start()].rpartition("\n")[2]
        after = text[opening.end() : opening.end() + 2]
        if not _TOKEN.sub("", line).strip() and not (after[:1] == " " and after.islower()):
            yield opening.start(), len(text)


def without_thinking(text: str) -> str:
    """The text with line ends in place of its thinking and tokens, so spans stay as they are."""
    text = _blanked(text, thinking(text))
    tokens = [token for token in _TOKEN.finditer(text) if not _is_mentioned(text, token)]
    text = _blanked(text, (token.span() for token in tokens if token[0] not in ("<s>", "</s>")))
    # Within an answer "<s>" may strike some words out. Around its sentences it is a token.
    shown = without_struck(text) if "<s>" in text else text
    first = text.partition("</s>")[0].strip()
    is_wrapped = first.startswith("<s>") and first.endswith((".", "!", "?"))
    if is_wrapped or not any(map(str.isalnum, shown.replace("</s>", ""))):
        return text.replace("<s>", "\n" * 3).replace("</s>", "\n" * 4)
    return _blanked(text, (token.span() for token in tokens if shown[token.start()] != ERASED))


def _bare_channels(text: str) -> int:
    """Where the answer starts, if a server took off the tokens around the channels' names."""
    if not text.lstrip().removeprefix("assistant").startswith("analysis"):
        return 0
    before, name, _ = text.partition("assistantfinal")
    return len(before + name) if name else 0


def _is_mentioned(text: str, tag: re.Match[str]) -> bool:
    """Whether the tag is quoted, or is a word of a sentence that goes on after it."""
    before, after = text[max(0, tag.start() - 2) : tag.start()], text[tag.end() : tag.end() + 2]
    if before.endswith("`") and not before.endswith("``"):
        return True
    if before.endswith(tuple("\"'“(")) and after.startswith(tuple("\"'”)")):
        return True
    is_within = before[:1] not in ".!?\n" and before.endswith(" ")
    return is_within and (
        after.startswith(tuple(".,;:…")) or (after[:1] == " " and after.islower())
    )


def _blanked(text: str, spans: Iterable[Span]) -> str:
    kept, at = [], 0
    for start, end in spans:
        kept += [text[at:start], "\n" * (end - start)]
        at = end
    return "".join([*kept, text[at:]])
