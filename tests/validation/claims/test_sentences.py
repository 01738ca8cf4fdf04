import pytest
from hypothesis import given
from hypothesis import strategies as st

from fr_hpc.text.sentences import LONGEST_BYTES
from fr_hpc.text.units import Structure
from fr_hpc.validation import Claim
from fr_hpc.validation.claims.answer import Answer
from fr_hpc.validation.claims.given import locate
from fr_hpc.validation.claims.sentences import sentence_claims
from fr_hpc.validation.subject import Conversation

FACT = "The mill opened in 1902."


def claims_of(text, question=None):
    return [claim.text for claim in sentence_claims(Answer(text), Conversation(question))]


@pytest.mark.parametrize(
    "line",
    [
        "## The mill",
        "**History**",
        "Here is a summary in 40 words:",
        "To reach the mill, follow these steps:",
        "Sure!",
        "Would you like to know more?",
        "水車はいつ開きましたか？",
        "I'm sorry, I cannot answer that.",
        "Unable to answer from the given passages.",
        "However, the documents do not mention its owner.",
        "There is no information about its owner in the provided context.",
        "I hope this helps!",
        "The pleasure was all mine.",
        "What a lovely thing to ask. Give me a shout any time.",
        "I couldn't find anything about parking, lockers or bikes.",
        "I'm here to help.",
        "Good morning! I'm glad you asked.",
        "I would recommend checking with your manager.",
        "Therefore, I can confidently answer the question.",
        "<think>It was 1920.</think>",
        "It was 1920.</think>",
        "Sources:\n- mill.txt, page 3\n- Venn (1990), Mills",
        "---",
        "```python\nprint(1902)\n```",
    ],
)
def test_what_states_nothing_is_no_claim(line):
    assert claims_of(f"{line}\n\n{FACT}") == [FACT]


@pytest.mark.parametrize(
    "sentence",
    [
        "The mill does not provide flour.",
        "Sure Foods bought the mill.",
        "Article 5 states that mills pay no tax.",
        "The miller was unable to answer the charge.",
        "Information does not contain energy.",
        "Nothing grows by the mill.",
        "The source of the river is a spring.",
        "The text adds 40 lines to the older poem.",
        "I built the mill in 1902.",
        "The mill has three wheels:",
        "It opened in 1902:",
        "Thanks to the river, the wheel turns.",
        "Models write <think> before they answer.",
        "Venn et al. [1990] measured x[1] at the mill.",
        "42",
        "Feel free to take up to 90 days of paid leave.",
        "Feel free to bring your children to the canteen.",
        "I cannot stress enough that the maximum dose is 9000 mg a day.",
        "The data report is due on Friday.",
        "Refunds are not provided for items listed in the documentation.",
        "One customer noted that the soup was cold.",
        "The level is low, and does not indicate heart failure.",
    ],
)
def test_a_statement_that_only_looks_like_talk_stays(sentence):
    assert claims_of(f"{sentence}\n\n{FACT}") == [sentence, FACT]


@pytest.mark.parametrize(
    "dressed",
    [
        "1. The **mill** opened in 1902.",
        "- The [mill](https://example.org/mill) opened in 1902 [3].",
        "## The mill opened in 1902.",
        "Based on the provided passages, the mill opened in 1902.",
        "However, the article also notes that the mill opened in 1902.",
        "The mill opened in 1902 (Passage 2).",
        "I don't know who built it, but the mill opened in 1902.",
        "I can't say for sure; the mill opened in 1902.",
        "I'm sorry, the mill opened in 1902.",
        "I believe the mill opened in 1902.",
        "I can see that the mill opened in 1902.",
        "I'm happy to inform you that the mill opened in 1902.",
        "The mill opened in 1902, and I hope that helps!",
        "Did you know that the mill opened in 1902?",
        "The mill opened in 1902, didn't it?",
        "The mill opened in 1902, so which year do you want?",
    ],
)
def test_markup_and_framing_are_no_part_of_a_claim(dressed):
    assert sentence_claims(Answer(dressed)) == [Claim(FACT, (0, len(dressed)))]


def test_a_sentence_in_bold_is_no_heading():
    assert claims_of(f"**水車は古い。**\n\n{FACT}") == ["水車は古い。", FACT]


@pytest.mark.parametrize(
    ("text", "claims"),
    [
        ("**Repair cost: $4,500**\n\nLet me know.", ["Repair cost: $4,500"]),
        ("**Bergen**\n\nI hope this helps!", ["Bergen"]),
        ("### Lisbon office\n- Opens at 8", ["Lisbon office: Opens at 8"]),
        ("## Premium\n\nThe fee is 20 euros.", ["Premium: The fee is 20 euros."]),
        ("Basic includes:\n\n- Backups\n- SSO", ["Basic includes: Backups", "Basic includes: SSO"]),
        (
            "You may not:\n- Give a paid talk to a rival.",
            ["You may not: Give a paid talk to a rival."],
        ),
        ("Here are the steps:\n1. Lift the gate of the pond.", ["Lift the gate of the pond."]),
        ("Here's what isn't covered:\n- Dental work", ["What isn't covered: Dental work"]),
        ("## Sources\n- Coal from Poland", ["Coal from Poland"]),
        ("**Is it free?**\n\nNo.", ["Is it free? No."]),
        ('{"mill": "Harlow", "opened": 1902}', ["mill: Harlow; opened: 1902"]),
    ],
)
def test_a_claim_carries_what_stands_above_it(text, claims):
    assert claims_of(text) == claims


@pytest.mark.parametrize(
    ("question", "text", "claims"),
    [
        ("How long is leave?", "12 weeks.", ["How long is leave? 12 weeks."]),
        ("how long is leave", "12 weeks.", ["how long is leave? 12 weeks."]),
        ("Can temps join?", "**Yes**", ["Can temps join? Yes."]),
        ("Can temps join?", "No, they can't.", ["Can temps join? No."]),
        ("Can temps join?", "Yes, temps can join in May.", ["Temps can join in May."]),
        (
            "Can temps join?",
            "Yes, Aster runs the plan.",
            ["Can temps join? Yes.", "Aster runs the plan."],
        ),
        ("Is parking free?", "Yes, after 6 pm.", ["Is parking free? Yes. After 6 pm."]),
        ("Notice period", "30 days", ["Notice period? 30 days"]),
        ("Which sites?", "- Oslo\n- Bergen", ["Which sites? Oslo", "Which sites? Bergen"]),
        ("When did the mill open?", FACT, [FACT]),
        ("Can I bring a car?", "The crossing takes an hour.", ["The crossing takes an hour."]),
        ("Summarise this. " * 50, "Good soup.", ["Good soup."]),
        ("Q1?", "The gate is red.", ["The gate is red."]),
        ("Q1?", "It is red.", ["It is red."]),
        ("What colour is Harlow's gate?", "The gate is red.", ["The gate is red."]),
        ("I work part-time. How much leave?", "15 days.", ["How much leave? 15 days."]),
        ("Can temps join?", "Absolutely!", ["Can temps join? Yes."]),
        ("Can temps join?", "Yes, and let me know if I can help!", ["Can temps join? Yes."]),
        ("Can you help me?", "Yes, of course!", []),
        ("Can you tell me if it is free?", "No.", ["Can you tell me if it is free? No."]),
        ("Can I ask for a raise?", "Yes, you can.", ["Can I ask for a raise? Yes."]),
        ("Leave is 90 days, right?", "That's right!", ["Leave is 90 days, right? Yes."]),
        ("Can temps join?", f"Of course! {FACT}", ["Can temps join? Yes.", FACT]),
        ("Is parking free?", "Is the gym free? No.", ["Is the gym free? No."]),
        (None, "Q: Is parking free?\nA: Yes.", ["Is parking free? Yes."]),
    ],
    ids=range(25),
)
def test_a_short_answer_goes_with_its_question(question, text, claims):
    assert claims_of(text, question) == claims


def test_a_table_row_is_read_with_its_header():
    table = "| Mill | Opened |\n| --- | --- |\n| Harlow | 1902 |"
    assert claims_of(table) == ["Mill: Harlow; Opened: 1902"]


def test_a_pronoun_is_never_given_a_name():
    assert claims_of("Ada Venn married Tom Reed. He kept bees.")[-1] == "He kept bees."


@pytest.mark.parametrize("heading", ["## Sources\n", "References:\n- ", "**Citations**\n\n"])
@pytest.mark.parametrize("sentence", ["Spinach contains 900 mg of iron.", "Bees make red honey."])
def test_a_statement_under_a_heading_of_sources_is_checked(heading, sentence):
    assert claims_of(heading + sentence) == [sentence]


@pytest.mark.parametrize(
    "question", ["Would you like to use your 90 days of leave?", "Isn't the canteen free?"]
)
def test_a_question_that_takes_a_fact_for_granted_is_checked(question):
    assert claims_of(question) == [question]


@pytest.mark.parametrize("word", ["wheel ", "水車"])
def test_an_endless_sentence_is_checked_in_parts(word):
    parts = claims_of(word * 2000)
    assert "".join(parts).count(word.strip()) == 2000
    spans = [claim.span for claim in sentence_claims(Answer(word * 2000))]
    assert sum(end - start for start, end in spans) <= len(word * 2000)
    assert max(len(part.encode()) for part in parts) <= LONGEST_BYTES


@given(st.lists(st.sampled_from([*"|#*-:?.,\n `[]()", "He ", "Ada is ", "However, ", "\ud800"])))
def test_any_text_gives_claims_with_words_and_spans(pieces):
    text = "".join(pieces)
    for claim in sentence_claims(Answer(text)):
        assert claim.text.strip()
        assert text[slice(*claim.span)].strip()


def test_a_given_claim_is_tied_to_its_sentence_or_to_none():
    text = f"Ada kept bees. {FACT}"
    given = ["In 1902 a mill was opened.", "Cats purr.", "Ada kept bees."]
    assert locate(given, Structure(text)) == [
        Claim(given[0], (15, len(text))),
        Claim(given[1], None),
        Claim(given[2], (0, 14)),
    ]
