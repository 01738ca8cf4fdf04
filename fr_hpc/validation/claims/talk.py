"""The words of a chat answer that are about the conversation or its sources, and not the world.

The patterns are English. What they match goes unchecked, so where one is in doubt the words stay.
"""

import re

from fr_hpc.validation.claims.markers import SOURCE

_SOURCE_NOUN = re.compile(
    "passages?|articles?|texts?|contexts?|documents?|sources?|information|documentation|docs"
    "|data|search results"
)
_CITING = r"based on|according to|as \w+ in|as per"
_I_AM = r"I(?:['’]m| am)"

# Where a statement comes from, how sure it is, or how it joins the one before.
_FRAMING = re.compile(
    "^(?:"
    + "|".join(
        [
            rf"(?:{_CITING}|per|from|in) {SOURCE}(?: in {SOURCE})?[,:]",
            r"the (?:short )?answer is(?::| that|(?= (?:yes|no)\b))",
            r"(?:according to|as per|per|based on) [\w/-]+\.[a-z]{2,4},",
            r"according to (?:the|your|our) (?:\w+ )?(?:handbook|policy|guide|manual|readme),",
            r"to answer (?:your|the) question[,:]",
            r"passage \d+:|(?:please )?note(?: that|:)|(?:summary|tl;dr|(?:short |final )?answer):",
            r"it(?: is|['’]s) (?:also )?(?:important to (?:note|remember)|worth noting) that",
            r"keep in mind that|I (?:think|believe|found|see|can confirm)(?: that)?",
            rf"{_I_AM} (?:sorry|happy|glad) to (?:say|tell you|report|confirm) that",
            rf"(?:{_I_AM} (?:sorry|not sure)|I apologi[sz]e)(?: for [a-z ]{{1,30}})?,(?! but)",
            r"(?:however|additionally|furthermore|moreover|therefore|overall|also|finally|meanwhile"
            r"|thus|in (?:addition|summary|conclusion|short|contrast|other words)|next|then|so"
            r"|for (?:example|instance)|on the other hand|first(?:ly)?|second(?:ly)?|lastly|sure"
            r"|alternatively|similarly|consequently|as a result|despite this"
            r"|sorry|unfortunately|actually|well|of course|certainly|absolutely|to sum up"
            r"|(?:good|great) (?:question|news)|as an AI(?: language model| assistant)?),",
            r"(?:yes|no)(?:,| ?[—–])",
        ]
    )
    + ") ?(?<=[ —–])",
    re.IGNORECASE,
)
_REPORTING = re.compile(
    rf"(?:^|(?<=[:,] )|(?<=and )|(?<=while ))(?:as )?(?=the |this |passage \d){SOURCE}"
    r" (?:also |further |\w+ly )?"
    r"(?:state|mention|say|note|explain|suggest|indicate|report|discuss|describe|highlight"
    r"|emphasi[sz]e|recommend|clarifie|conclude|detail)e?s?(?: that|,)? ",
    re.IGNORECASE,
)
_ATTRIBUTION = re.compile(
    rf"(?<!:),? (?:{_CITING}) {SOURCE}(?=[.,:])"
    rf"|(?<=:) (?:{_CITING}) {SOURCE},",
    re.IGNORECASE,
)
_OPENS_AS_TALK = re.compile(
    "|".join(
        [
            r"(?:sure(?: thing)?|certainly|of course|okay|ok|absolutely|no problem|got it|enjoy"
            r"|good (?:morning|afternoon|evening)"
            r"|(?:hello|hi|hey)(?: there)?|good luck|sorry|you['’]re (?:welcome|right)"
            r"|(?:that['’]s an? |what an? )?(?:good|great|excellent) (?:question|news)"
            r"|that['’]s (?:it|all)|have an? \w+ day|(?:happy|glad) to help|unknown)\W*$",
            r"thank(?:s| you)\b(?! to)[a-z ,']*\W*$",
            rf"(?:{_I_AM}|I(?:['’](?:d|ll)| can| will| would)?|let me|let['’]s) (?:[a-z]+ ){{0,4}}"
            r"(?:help|assist|answer|explain|clarify|summari[sz]e|check|look|break|walk you)\b"
            r"(?:(?! that )[a-z ,'’])*\W*$",
            r"(?:it|they) (?:do|does) not (?:provide|give) (?:\w+ )?(?:inform|detail|instruc)",
            r"passage \d+ (?:also )?(?:provides|gives) (?:\w+ ){0,2}(?:information|details) ",
            r"(?:I )?hope (?:this|that|it)\b|(?:please |just )?(?:let me know|feel free to)",
            r"if you (?:have|need|['’]d like|would like) [a-z ,]*"
            r"(?:let me know|(?:to|just) ask|reach out)\b[a-z ]*\W*$",
            r"if you have any (?:\w+ )?questions[a-z ,'’]*\W*$",
            rf"(?:{_I_AM}|I would be|I['’]d be) (?:sorry|not sure|happy to|unable|not able)\b",
            r"I (?:apologi[sz]e|cannot|can['’]t|(?:do|could|did) ?n['’o]t)\b",
            r"I was(?:n['’]t | un| not )able\b",
            r"for (?:more|further) (?:information|details)\b[^\d@/]*, (?:please )?(?:see|refer to)"
            r" [a-z ’']*\W*$",
            rf"(?:as|{_I_AM}(?: just| only)?) an AI\b",
            rf"{_I_AM} glad (?:you|to|I|that helped)\b[a-z ]*\W*$",
            r"the following (?:information|details|answer)\W*$",
            r"[a-z ]+ if you have (?:any )?(?:further |more |other )?questions\W*$",
            r"I(?: would|['’]d)? (?:recommend|suggest) (?:checking|consulting|contacting|asking) "
            r"[a-z ’']*\W*$",
            rf"(?=the|this|passage){SOURCE} (?:do|does|did) ?n['’o]t (?:\w+ly )?"
            r"(?:provide|mention|contain|specify|say|give|include|state|offer|address)",
            rf"none of {SOURCE} (?:provide|mention|contain|specif|say|give|state)",
            r"here(?:['’]s| is| are) (?:\w+ ){0,3}(?:summary|answer|steps|overview)\b[^:]*$",
        ]
    ),
    re.IGNORECASE,
)
_REFUSAL = re.compile(
    r"(?:^|\bI am |\bI['’]m |\bit is )(?:unable|not able|not possible) to (?:\w+ ){0,3}answer"
    r"|\b(?:answer|question) can ?not be (?:answered|determined)"
    r"|\b(?:no|not) (?:\w+ ){0,2}(?:information|mention\w*|specified|provided|explained)"
    rf"\b.{{0,120}}\bin {SOURCE}\b",
    re.IGNORECASE,
)
# "I don't know, but it opened in 1889" refuses and then claims all the same.
_TURN = re.compile(
    r"(?:[,;]? (?:but|though|although)|[,;] however,?|[;:]| ?[—–]| -) ", re.IGNORECASE
)


def statement(sentence: str) -> str:
    """What a sentence says of the world. Empty where it is all talk."""
    bare = _unframed(_ATTRIBUTION.sub("", sentence) if _names_a_source(sentence) else sentence)
    if _is_talk(bare):
        clauses = map(_unframed, _TURN.split(bare.replace("—", " — "), maxsplit=3))
        bare = "; ".join(clause for clause in clauses if clause and not _is_talk(clause))
    if bare and not sentence.startswith(bare[:20]) and bare.split(" ", 1)[0].islower():
        bare = bare[0].upper() + bare[1:] if bare.split(" ", 1)[0].isalpha() else bare
    return bare


def _names_a_source(words: str) -> bool:
    """Most sentences don't, and are spared the slow searches."""
    return bool(_SOURCE_NOUN.search(words.lower()))


def _is_talk(words: str) -> bool:
    may_refuse = "answer" in (lowered := words.lower()) or "no" in lowered
    return bool(_OPENS_AS_TALK.match(words) or (may_refuse and _REFUSAL.search(words)))


def _unframed(words: str) -> str:
    words = words.strip()
    while framing := _FRAMING.match(words):
        words = words[framing.end() :]
    return _REPORTING.sub("", words) if _names_a_source(words) else words
