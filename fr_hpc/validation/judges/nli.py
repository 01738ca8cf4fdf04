"""The default judge: an NLI model, which is slow and easily misled, so it reads a few sentences."""

from collections.abc import Sequence

from fr_hpc.loops import all_or_none
from fr_hpc.text import english
from fr_hpc.text.blocks import Label
from fr_hpc.text.quantities import quantities
from fr_hpc.text.terms import term_set, terms
from fr_hpc.validation.evidence.chunks import Chunk, by_document
from fr_hpc.validation.evidence.passages import Passage
from fr_hpc.validation.evidence.reading import Reading
from fr_hpc.validation.evidence.topics import has_most
from fr_hpc.validation.judges.base import NOTABLY, BaseJudge, Found
from fr_hpc.validation.judges.calibration import calibrated, likeliest_wins, pooled
from fr_hpc.validation.judges.doubts import denied_fields, doubts_about, with_doubt
from fr_hpc.validation.judges.nli_model import NLIModel
from fr_hpc.validation.judges.questions import as_a_statement
from fr_hpc.validation.judges.trained import lineage_of
from fr_hpc.validation.results import Evidence
from fr_hpc.validation.roles import Pair, Probabilities
from fr_hpc.validation.settings import NLI_MODELS, CheckSettings, embedded_judge
from fr_hpc.validation.subject import Subject

# Documents read of each database, by preset. One after the first must score nearly as well,
# since a worse one adds more false verdicts than true ones.
DOCUMENTS_READ = {"default": 3, "fast": 1}
NEARLY_AS_WELL = 0.85
# A claim gets a second, longer look unless the first is plain or the document lacks its words.
PLAIN = 0.9
MOST_WORDS_MISSING = 0.55
FEW_WORDS = 5
WIDE_CHARS = 1300
# What a text was written from earns more: it is read at more length, and whole if it is short.
OWN_WORDS_MISSING = 0.7
OWN_WIDE_CHARS, OWN_WHOLE_CHARS, OWN_SHORT_CHARS = 1500, 2000, 600


class NLIJudge(BaseJudge):
    is_embedded = suits_hosts = True

    def __init__(self, name: str, settings: CheckSettings) -> None:
        super().__init__(name, settings)
        self.embedded = NLIModel(settings)
        self._trained = lineage_of(embedded_judge(settings))
        self.knows_only_english = embedded_judge(settings) in NLI_MODELS.values() or bool(
            self._trained and self._trained.knows_only_english
        )

    def weights(self) -> list[str]:
        return [embedded_judge(self.settings)]

    def load(self) -> None:
        self.embedded.load()
        self._trained = lineage_of(self.embedded.name)  # It may have been downloaded just now.

    async def judge(self, pairs: Sequence[Pair]) -> list[Probabilities]:
        return await self.embedded.judge(pairs)

    def adjusted(self, pair: Pair, raw: Probabilities, is_all_given: bool = False) -> Probabilities:
        if self._trained:
            return super().adjusted(pair, likeliest_wins(raw))
        if not self.settings.calibrate:
            return super().adjusted(pair, raw)
        return super().adjusted(pair, calibrated(pair, raw, is_all_given))

    def overruled_by(self, pair: Pair, raw: Probabilities, answer: Probabilities) -> list[str]:
        is_lowered = answer.supports < raw.supports - NOTABLY
        lacks = is_lowered and not term_set(pair.claim) <= term_set(pair.passage)
        return super().overruled_by(pair, raw, answer) or ["missing words"] * lacks

    def pair(self, passage: str, claim: str, subject: Subject) -> Pair:
        return Pair(passage, as_a_statement(claim))

    async def weigh(self, found: Sequence[Found]) -> list[list[Evidence]]:
        return await all_or_none(self._weigh_claim(*each) for each in found)

    async def _weigh_claim(self, claim: str, chunks: list[Chunk]) -> list[Evidence]:
        claim, documents = as_a_statement(claim), by_document(chunks)
        is_only_source = len(documents) == 1 and chunks[0].scope != "all"
        readings = self._choose(claim, documents)
        heard = await all_or_none(self._read(*each, is_only_source) for each in readings)
        evidence = [item for items in heard for item in items]
        if not any(e.unrelated < 0.5 for e in evidence) and (joint := _joint(claim, documents)):
            evidence += [e for e in await self._read(joint, False, False) if e.supports > 0.5]
        return evidence

    def _choose(self, claim: str, documents: list[list[Chunk]]) -> list[tuple[Reading, bool]]:
        """The documents to read, and for each whether it is its database's best."""
        readings = []
        for name in dict.fromkeys(chunks[0].database_name for chunks in documents):
            own = [chunks for chunks in documents if chunks[0].database_name == name]
            best, *others = own[: DOCUMENTS_READ[self.settings.preset]]
            readings.append((Reading(claim, best), True))
            for other in others:
                reading = Reading(claim, other)
                if other[0].score >= NEARLY_AS_WELL * best[0].score or reading.may_dispute():
                    readings.append((reading, False))
        return readings

    async def _read(self, reading: Reading, is_best: bool, is_only_source: bool) -> list[Evidence]:
        passage = reading.close()
        (raw,) = await self.memory.ask([passage.pair])
        if denial := self.settings.calibrate and await self._read_denials(passage):
            return denial
        may_look_again = is_only_source or (is_best and self.settings.preset != "fast")
        if may_look_again and not self._is_plain(passage.pair, raw):
            passage, raw = await self._look_again(reading, passage, raw, is_only_source)
        if raw.supports > 0.5:
            passage, raw = await self._read_apart(reading, passage, raw)
        is_whole = len(passage.lines) == len(reading.units) and not reading.chunks[0].elsewhere
        is_all_given = is_only_source and is_whole and reading.share_missing < 1
        answer = self.adjusted(passage.pair, raw, is_all_given)
        doubts = self._doubts(passage.pair, answer)
        if self.settings.calibrate and answer.supports > 0.5 and not doubts:
            doubts += ["pronoun"] * _points_elsewhere(reading, passage)
            doubts += ["two tables"] * _joins_tables(passage)
            doubts += ["other column"] * await self._answers_another(reading, passage)
        names = doubts or self.overruled_by(passage.pair, raw, answer)
        answer = with_doubt(answer) if doubts else answer
        return passage.evidence(self.name, raw, answer, names, is_all_given)

    def _doubts(self, pair: Pair, answer: Probabilities) -> list[str]:
        return doubts_about(pair) if self.settings.calibrate and answer.supports > 0.1 else []

    def _is_plain(self, pair: Pair, raw: Probabilities) -> bool:
        return raw.supports >= PLAIN and not self._doubts(pair, raw)

    async def _answers_another(self, reading: Reading, passage: Passage) -> bool:
        """Whether one row or sentence has several values, and the question asks for another."""
        question = reading.subject.question.rpartition(". ")[2]
        if not (reading.subject.is_needed and question.endswith("?")) or "? " in reading.claim:
            return False
        kinds = {(each.kind, each.noun) for each in quantities(reading.claim) if each.is_stated}
        units = [line.unit for line in passage.key_lines[:1]]
        values = [q for unit in units for q in quantities(unit.text) if (q.kind, q.noun) in kinds]
        if len(values) <= len(kinds) and not any(unit.text.count("; ") > 1 for unit in units):
            return False
        # Only a contradiction counts, since the question is not the claim's to prove.
        (asked,) = await self.memory.ask([Pair(passage.text, f"{question} {reading.claim}")])
        return asked.contradicts >= PLAIN

    async def _read_denials(self, passage: Passage) -> list[Evidence]:
        """Among many fields the model overlooks the one that says "no", so it reads that alone."""
        fields = (f"{each.instead}." for each in denied_fields(passage.pair))
        for field in (each for each in fields if each.endswith(": no.")):
            holders = [line for line in passage.lines if field[:-1] in line.unit.text]
            denial = passage._replace(text=field, lines=holders or passage.lines, key_lines=[])
            (raw,) = await self.memory.ask([denial.pair])
            if raw.contradicts >= PLAIN:
                answer = self.adjusted(denial.pair, raw, is_all_given=True)
                return denial.evidence(self.name, raw, answer, ["denied field"], is_all_given=True)
        return []

    async def _read_apart(
        self, reading: Reading, joined: Passage, raw: Probabilities
    ) -> tuple[Passage, Probabilities]:
        """The one part that is enough, or else all of them."""
        parts = reading.rivals()
        heard = zip(parts, await self.memory.ask([part.pair for part in parts]), strict=True)
        return next(
            (each for each in heard if self._is_plain(each[0].pair, each[1])), (joined, raw)
        )

    async def _look_again(
        self, reading: Reading, close: Passage, first: Probabilities, is_only_source: bool
    ) -> tuple[Passage, Probabilities]:
        """The passage and the numbers that stand after a second, longer look."""
        if not (wide := _wider(reading, is_only_source)):
            return close, first
        (second,) = await self.memory.ask([wide.pair])
        is_prose = all(line.unit.kind == "prose" for line in close.key_lines)
        if first.contradicts < PLAIN:
            # Words that are scattered over several sections pass for middling support.
            is_scattered = not is_only_source and wide.spans_sections
            is_rescued = second.supports > (PLAIN if is_scattered else 0.5)
        else:  # More text can explain a sentence, but only hides what a row or a field says.
            is_rescued = is_prose and second.supports >= PLAIN
        if is_rescued or (is_only_source and is_prose and len(wide.text) <= OWN_SHORT_CHARS):
            return wide, second
        if first.supports > 0.5 and second.contradicts < 0.5 and not is_only_source:
            return close, first
        return close, pooled(first, second)


def _points_elsewhere(reading: Reading, passage: Passage) -> bool:
    """Whether the passage says it of something else than the claim's pronoun points to."""
    before = reading.subject.antecedent
    if not before or before.endswith("?"):
        return False
    named = terms(english.opening(before)) or terms(before)[:2]
    earlier = Reading(before, reading.chunks)
    if not has_most(term_set(passage.text), named) and earlier.stands_apart_from(passage):
        return True
    # Where both say "it", the document's must follow a sentence with a word of the answer's.
    things = {english.first_word(line.unit.text) for line in passage.key_lines[:1]} & {"it", "they"}
    is_named = not term_set(reading.close().text).isdisjoint(named)
    return (
        english.first_word(reading.claim) in things and not is_named and not earlier.share_missing
    )


def _joins_tables(passage: Passage) -> bool:
    """Whether one fact needs rows of two tables, and no cell that they share ties them together."""
    said = passage.claim.rpartition("? ")[2]
    if ", " in said or "; " in said or not english.CONJUNCTIONS.isdisjoint(english.words(said)):
        return False  # Each of its parts may rest on a table of its own.
    tables: dict[tuple[str, Label], set[str]] = {}
    for chunk, unit in passage.key_lines:
        if unit.kind == "row" and unit.context:
            cells = {cell.rpartition(": ")[2] for cell in unit.text.split("; ")}
            tables.setdefault((chunk.document_id, unit.context[-1]), set()).update(cells)
    named = [cells for cells in tables.values() if _names_a_cell(passage.claim, cells)]
    return len(named) > 1 and not set.intersection(*named)


def _names_a_cell(claim: str, cells: set[str]) -> bool:
    return any(own and own <= term_set(claim) for own in map(term_set, cells))


def _wider(reading: Reading, is_only_source: bool) -> Passage | None:
    """The passage for a second look, where the document is near enough to the claim to earn one."""
    size = len(reading.chunks[0].document)
    if not is_only_source:
        # A few words in reply to a question may well be all in other words than the document's.
        is_a_reply = reading.subject.steering and len(term_set(reading.claim)) <= FEW_WORDS
        is_near = is_a_reply or reading.share_missing < MOST_WORDS_MISSING
        return reading.wide(WIDE_CHARS) if is_near else None
    if size > OWN_SHORT_CHARS and reading.share_missing >= OWN_WORDS_MISSING:
        return None
    return reading.wide(OWN_WHOLE_CHARS if size <= OWN_WHOLE_CHARS else OWN_WIDE_CHARS)


def _joint(claim: str, documents: list[list[Chunk]]) -> Reading | None:
    """A text's contexts together, where no one of them holds nearly all that they do of a claim."""
    if len(documents) < 2 or documents[0][0].scope != "contexts":
        return None
    joint = Reading(claim, [chunk for chunks in documents[:3] for chunk in chunks])
    gain = Reading(claim, documents[0]).share_missing - joint.share_missing
    return joint if gain >= 0.2 and joint.share_missing <= 0.3 else None
