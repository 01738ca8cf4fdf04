"""Claims without a model: the sentences of a text that state something, made to stand alone.

The patterns are English. In other languages only layout and question marks tell what is no claim.
A sentence that is left out goes unchecked, so where a pattern is in doubt the sentence stays.
"""

import html
import re
import textwrap
from collections.abc import Iterator

from fr_hpc.text.units import read_units
from fr_hpc.validation.roles import Claim

# A longer sentence is checked in parts, each of which the judge can read.
LONGEST_CLAIM_BYTES = 800

_CODE = re.compile(r"```|~~~")
_HEADING = re.compile(r"#{1,6}\s|(?:\d+[.)] )?\*\*[^*]+\*\*:?$")
_LIST_MARKER = re.compile(r"^(?:>+ ?|#{1,6} |[-*+–] |[•◦▪] ?|\(?\d{1,3}[.)] |Step \d+[:.] ?)+")
_EMPHASIS = re.compile(r"\*\*|__|`")
_LINK = re.compile(r"\[([^\[\]]+)\]\([^()\s]+\)")
_TABLE_RULE = re.compile(r"[-:| ]+")
_QUESTION = re.compile(r"[?？؟]$")
_AUXILIARY = r"(?:is|are|was|were|has|have|had|does|did|can|will)"

_SOURCE = (
    r"(?:(?:the|this|these|all|both) )?(?:(?:given|provided|above|news|first|second|third) ){0,3}"
    r"(?:passages?|articles?|texts?|contexts?|documents?|sources?|information)"
    r"(?: \d+(?:(?:,? and|,| &) (?:passage )?\d+){0,9})?(?: (?:provided|given|above))?"
)
# Words about where a statement comes from, or how it joins the one before: no part of the claim.
_FRAMING = re.compile(
    rf"""^(?:
        (?:based\ on|according\ to|as\ \w+\ in|as\ per|from|in)\ {_SOURCE.replace(" ", "[ ]")}
            (?:\ in\ {_SOURCE.replace(" ", "[ ]")})?[,:]
      | passage\ \d+:|note\ that|note:
      | it(?:\ is|['’]s)\ (?:also\ )?(?:important\ to\ note|worth\ noting)\ that
      | (?:however|additionally|furthermore|moreover|therefore|overall|also|finally|meanwhile|thus
          |in\ (?:addition|summary|conclusion|short|contrast|other\ words)
          |for\ (?:example|instance)|next|then
          |on\ the\ other\ hand|first(?:ly)?|second(?:ly)?|lastly|yes|no|sure|sorry),
      | summary:|answer:
    )\ """,
    re.IGNORECASE | re.VERBOSE,
)
_REPORTING = re.compile(
    rf"(?:^|(?<=[:,] )|(?<=and )|(?<=while ))(?:as )?(?=the |this |passage \d){_SOURCE}"
    r" (?:also |further |\w+ly )?"
    r"(?:state|mention|say|note|explain|suggest|indicate|report|discuss|describe|highlight"
    r"|emphasi[sz]e|recommend|clarifie|conclude|detail)e?s?(?: that|,)? ",
    re.IGNORECASE,
)
_CITATION = re.compile(
    rf" ?(?:\[\d+(?:, ?\d+)*\]|\((?:(?:see|ref:|source:|from|(?:as )?\w+ in) )?{_SOURCE}\)"
    rf"|(?<!:),? (?:as \w+ in|according to) {_SOURCE}(?=[.,])"
    rf"|(?<=:) (?:as \w+ in|according to) {_SOURCE},)",
    re.IGNORECASE,
)
# The writer speaks of the conversation, of itself or of its sources, and not of the world.
_TALK = re.compile(
    "|".join(
        [
            r"^(?:sure|certainly|of course|okay|ok|hello|hi|thanks|thank you|good luck|enjoy)\W*$",
            r"^(?:(?:good|great) question|you['’]re welcome|happy to help)\W*$",
            r"^(?:that['’]s (?:it|all)|I can help\b[\w ]*)\W*$",
            r"^(?:it|they) (?:do|does) not (?:provide|give) (?:\w+ )?(?:information|details)",
            r"^passage \d+ (?:also )?(?:provides|gives) (?:\w+ ){0,2}(?:information|details) ",
            r"^(?:I )?hope (?:this|that) helps|^(?:please )?(?:let me know|feel free to)",
            r"^if you have any (?:\w+ )?questions",
            r"^(?:unfortunately, )?I(?:['’]m| am| would be|['’]d be) (?:sorry|not sure|happy to)",
            r"^(?:unfortunately, )?I (?:apologi[sz]e|cannot|can['’]t|(?:do|could) ?n['’o]t)\b",
            r"^as an AI\b",
            r"(?:^|\bI am |\bI['’]m |\bit is )"
            r"(?:unable|not able|not possible) to (?:\w+ ){0,3}answer",
            r"\b(?:answer|question) can ?not be (?:answered|determined)",
            r"^I(?:['’]m| am) (?:unable|not able)\b",
            rf"^(?=the|this|passage){_SOURCE} (?:do|does|did) ?n['’o]t (?:\w+ly )?"
            r"(?:provide|mention|contain|specify|say|give|include|state|offer|address)",
            rf"\b(?:no|not) (?:\w+ ){{0,2}}(?:information|mention\w*|specified|provided|explained)"
            rf"\b.{{0,120}}\bin {_SOURCE}\b",
            rf"^none of {_SOURCE} (?:provide|mention|contain|specif|say|give|state)",
            r"^here(?:['’]s| is| are) (?:\w+ ){0,3}(?:summary|answer|steps)\b[^:]*$",
        ]
    ),
    re.IGNORECASE,
)
# "I don't know, but it opened in 1889" refuses and then claims all the same.
_AFTER_TALK = re.compile(r"[,;] (?:but|however,?|though) ", re.IGNORECASE)
_LEAD_IN = re.compile(r"\b(?:here|follow(?:s|ing)?|below|steps|summary|answer)\b", re.IGNORECASE)

_NAME = r"[A-Z][\w.’'-]*(?<!['’]s)(?: (?:(?:of|de|van|von|da) )?[A-Z][\w.’'-]*(?<!['’]s)){0,4}"
_NAMED_SUBJECT = re.compile(
    rf"(?:(?:In|On|By) [\w ]{{3,20}}, )?({_NAME})(?: \([^()]*\))?(?:, [^,]+,)? "
    rf"(?P<verb>{_AUXILIARY}|\w+ed|won|wrote|became|led|made|took|said|stands|lies)\b(?P<rest>.*)"
)
_NOT_A_NAME = re.compile(
    r"(?:He|She|It|They|We|I|You|This|That|These|Those|There|Here|The|An?|His|Her|Its|Their|Some"
    r"|Many|Most|Both|One|Others?|All|Each|No|None|What|Who|If|When|Once|After)(?: |$)"
)
_PRONOUN = re.compile(r"(He|She|It|His|Her|Its) (?!(?:is|was|seems) (?:\w+ ){1,2}(?:to|that)\b)")
_NO_OBJECT = re.compile(r" (?:in|on|at|to|from|by|for|as|about|\d)")


def sentence_claims(text: str) -> list[Claim]:
    claims = []
    subject = None
    for span, sentence in _statements(text):
        sentence, subject = _with_antecedent(sentence, subject)
        width = LONGEST_CLAIM_BYTES * len(sentence) // len(sentence.encode(errors="replace"))
        parts = textwrap.wrap(sentence, width) if len(sentence) > width else [sentence]
        claims += [Claim(part, span) for part in parts]
    return claims


def _statements(text: str) -> Iterator[tuple[tuple[int, int], str]]:
    units = read_units(text)
    sentences = [" ".join(unit.text.split()) for unit in units]
    columns: list[str] = []
    for unit, sentence, following in zip(units, sentences, [*sentences[1:], ""], strict=False):
        if not sentence.startswith("|"):
            columns = []
        elif following.startswith("|") and _TABLE_RULE.fullmatch(following):
            columns = _cells(sentence)
            continue
        elif not _TABLE_RULE.fullmatch(sentence):
            sentence = _row_in_words(columns, _cells(sentence))
        is_heading = following and _HEADING.match(sentence) and not _reads_as_statement(sentence)
        if not is_heading and not _CODE.match(sentence) and (said := _said(sentence)):
            yield unit.span, said


def _cells(row: str) -> list[str]:
    return [cell.strip() for cell in row.strip("|").split("|")]


def _row_in_words(columns: list[str], cells: list[str]) -> str:
    names = columns if len(columns) == len(cells) else [""] * len(cells)
    pairs = zip(names, cells, strict=True)
    return "; ".join(f"{name}: {cell}" if name else cell for name, cell in pairs if cell)


def _reads_as_statement(line: str) -> bool:
    """Whether a heading or a lead-in says something of its own."""
    words = line.strip("#*: ")
    if words.endswith((".", "。")):
        return True
    has_fact = re.search(rf" {_AUXILIARY} | [a-z]+ed .{{0,80}}\d", words)
    return bool(has_fact) and len(words.split()) > 3 and not _LEAD_IN.search(words)


def _said(sentence: str) -> str:
    """What a sentence states, without its markup and framing. Empty where it states nothing."""
    said = _EMPHASIS.sub("", _LINK.sub(r"\1", html.unescape(sentence)))
    said = _CITATION.sub("", _LIST_MARKER.sub("", said)).strip()
    bare = said
    while framing := _FRAMING.match(bare):
        bare = bare[framing.end() :]
    bare = _REPORTING.sub("", bare)
    if _TALK.search(bare):
        clauses = _AFTER_TALK.split(bare, maxsplit=3)
        bare = ", but ".join(clause for clause in clauses if not _TALK.search(clause))
    if bare != said and bare.split(" ", 1)[0].islower():
        bare = bare[0].upper() + bare[1:]
    if bare.endswith((":", "：")) and not _reads_as_statement(bare):
        return ""
    return bare if re.search(r"[^\W_]", bare) and not _QUESTION.search(bare) else ""


def _with_antecedent(
    sentence: str, before: re.Match[str] | None
) -> tuple[str, re.Match[str] | None]:
    """Put the last sentence's named subject for an opening pronoun, and find this one's subject."""
    if (pronoun := _PRONOUN.match(sentence)) and before and _may_stand_for(pronoun[1], before):
        owner = "'s" if pronoun[1] in ("His", "Her", "Its") else ""
        return f"{before[1]}{owner} {sentence[pronoun.end() :]}", before
    subject = _NAMED_SUBJECT.match(sentence)
    is_named = subject and not _NOT_A_NAME.match(subject[1].removeprefix("The "))
    return sentence, subject if is_named else None


def _may_stand_for(pronoun: str, subject: re.Match[str]) -> bool:
    is_thing = subject[1].startswith("The ")
    if pronoun not in ("It", "Its"):
        # In "Hamlet was written by Shakespeare. He ...", the subject is not the person.
        return not is_thing and " by " not in subject["rest"]
    # In "Curie discovered radium. It glows", the pronoun stands for the object.
    return subject["verb"] == "is" or (
        is_thing and (subject["verb"] == "was" or bool(_NO_OBJECT.match(subject["rest"])))
    )
