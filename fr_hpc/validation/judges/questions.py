"""A question and its short answer as one statement.

An NLI model knows only statements. It passes over a question, and believes any answer that the
passage mentions.
"""

from fr_hpc.text.english import AUXILIARIES, PREPOSITIONS, first_word, to_the_listener, verb_at

_SUBJECTS = ("i", "we", "it", "they", "there")


def as_a_statement(claim: str) -> str:
    """The claim itself, unless turning its words round is enough."""
    question, _, reply = claim.partition("? ")
    first, second, rest = (*question.split(" ", 2), "", "")[:3]
    if not (reply and rest) or "?" in reply:
        return claim
    first = first.lower()
    if first in AUXILIARIES and second.lower() in _SUBJECTS and reply in ("Yes.", "No."):
        return to_the_listener(f"{second} {first}{' not' * (reply == 'No.')} {rest}.")
    if verb_at(reply) is not None or first_word(reply) in PREPOSITIONS:
        return claim
    answer = reply.rstrip(".!")
    if first in ("what", "who", "which") and second in ("is", "are", "was", "were"):
        is_a_noun = first_word(rest) in ("the", "my", "our") or rest[0].isupper()
        return to_the_listener(f"{rest} {second} {answer}.") if is_a_noun else claim
    if first == "who" and second not in AUXILIARIES:
        return f"{answer} {second} {rest}."
    return claim
