"""An opening pronoun gets the last sentence's named subject, where that is plain."""

import re

AUXILIARY = r"(?:is|are|was|were|has|have|had|does|did|can|will)"
_NAME = r"[A-Z][\w.’'-]*(?<!['’]s)(?: (?:(?:of|de|van|von|da) )?[A-Z][\w.’'-]*(?<!['’]s)){0,4}"
_NAMED_SUBJECT = re.compile(
    rf"(?:(?:In|On|By) [\w ]{{3,20}}, )?({_NAME})(?: \([^()]*\))?(?:, [^,]+,)? "
    rf"(?P<verb>{AUXILIARY}|\w+ed|won|wrote|became|led|made|took|said|stands|lies)\b(?P<rest>.*)"
)
_NOT_A_NAME = re.compile(
    r"(?:He|She|It|They|We|I|You|This|That|These|Those|There|Here|The|An?|His|Her|Its|Their|Some"
    r"|Many|Most|Both|One|Others?|All|Each|No|None|What|Who|If|When|Once|After)(?: |$)"
)
_PRONOUN = re.compile(r"(He|She|It|His|Her|Its) (?!(?:is|was|seems) (?:\w+ ){1,2}(?:to|that)\b)")
_NO_OBJECT = re.compile(r" (?:in|on|at|to|from|by|for|as|about|\d)")


def with_antecedent(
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
