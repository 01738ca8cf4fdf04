"""LLM providers for tests: one that answers our prompts by rule, and one that follows a script."""

import json
import re


def _words(text):
    return set(re.findall(r"\w+", text.lower()))


def verdict_by_words(passage, claim):
    """A passage supports a claim whose words it has, and contradicts one with another number."""
    missing = _words(claim) - _words(passage)
    if not missing:
        return "supports", 0.9
    return ("contradicts", 0.9) if all(map(str.isdigit, missing)) else ("unrelated", 0.9)


def answer(user, verdict=verdict_by_words):
    """Every sentence is a claim, except a question."""
    asked = json.loads(user)
    if "sentences" in asked:
        claims = [
            {"sentence": int(number), "claim": sentence}
            for number, sentence in asked["sentences"].items()
            if not sentence.endswith("?") and _words(sentence)
        ]
        return json.dumps({"claims": claims})
    verdicts = []
    for passage in asked["passages"]:
        polarity, confidence = verdict(passage["text"], asked["claim"])
        verdicts.append({"index": passage["index"], "polarity": polarity, "confidence": confidence})
    return json.dumps({"verdicts": verdicts})


class RuleLLM:
    def __init__(self, verdict=verdict_by_words):
        self.verdict = verdict
        self.asked = []

    async def complete(self, system, user):
        self.asked.append(json.loads(user))
        return answer(user, self.verdict)

    @property
    def passages(self):
        return [passage["text"] for asked in self.asked for passage in asked.get("passages", ())]


class ScriptedLLM:
    """Gives or raises each reply in turn, and the last one for ever."""

    def __init__(self, *replies):
        self.replies = replies
        self.systems = []

    async def complete(self, system, user):
        reply = self.replies[min(len(self.systems), len(self.replies) - 1)]
        self.systems.append(system)
        if isinstance(reply, Exception):
            raise reply
        return reply
