"""A model's thinking and its template's tokens are no part of its answer."""

import pytest

from fr_hpc.text.units import Structure
from fr_hpc.validation.claims.thinking import thinking, without_thinking
from fr_hpc.validation.replies import read_list

FACT = "The canal has 11 locks."
THOUGHTS = [
    "[THINK]It has 14.[/THINK]",
    "<seed:think>It has 14.</seed:think>",
    "It has 14.</seed:think>",
    "◁think▷It has 14.◁/think▷",
    "<|begin_of_thought|>It has 14.<|end_of_thought|><|begin_of_solution|>",
    "<|START_THINKING|>It has 14.<|END_THINKING|><|START_RESPONSE|>",
    "<|channel>thought\nIt has 14.<channel|>",
    "<|channel|>analysis<|message|>It has 14.<|end|><|start|>assistant<|channel|>final<|message|>",
    "analysisIt has 14.assistantfinal",
    "Here is my thought process: It has 14. Here is my response: ",
    "Here are my reasoning steps:\nIt has 14.\n[BEGIN FINAL RESPONSE]\n",
]


def read(text):
    units = Structure(without_thinking(text)).units()
    return [(unit.text, text[slice(*unit.span)]) for unit in units]


@pytest.mark.parametrize("thought", THOUGHTS)
def test_thinking_is_left_out(thought):
    assert read(thought + FACT) == [(FACT, FACT)]
    assert read_list(thought.replace("14", '["14"]') + '["11"]', "claims") == ["11"]


@pytest.mark.parametrize(
    "wrapped",
    [
        *("{}<|im_end|>", "{}<|eot_id|>", "{} <|endoftext|>", "{}</s>", "{}<end_of_turn>\n<eos>"),
        *("{}<｜end▁of▁sentence｜>", "[/INST] {} </s>", "<s>{}</s>", "<s> {}", "{}<|end|>"),
        "<s><think>Hm.</think>{}</s><pad>",
        "<|im_start|>assistant\n{}<|im_end|>\n<|im_start|>user\n",
        "<|start_header_id|>assistant<|end_header_id|>\n\n{}",
        "<start_of_turn>model\n{}",
        "<|start|>assistant<|channel|>final<|message|>{}<|return|>",
    ],
)
@pytest.mark.parametrize("words", [FACT, "11 locks"])
def test_tokens_are_taken_off(wrapped, words):
    assert read(wrapped.format(words)) == [(words, words)]


def test_an_answer_can_still_strike_words_out():
    assert read("It has <s>14</s> 11 locks.</s>")[0][0] == "It has 11 locks."


@pytest.mark.parametrize("opening", ["[THINK]", "<|start|>assistant<|channel|>analysis<|message|>"])
def test_thinking_that_was_cut_off_is_no_answer(opening):
    assert read(f"{opening}It has 14") == []


@pytest.mark.parametrize(
    "text",
    [
        "analysis of the locks took a year.",
        "Models put <think> and </think> around their notes.",
        "The closing tag is </think>.",
        "[THINK] is the tag that opens them.",
        "A turn ends with `<|im_end|>` or with <|eot_id|>.",
        "Here is my thought process: it has 11 locks.",
        "It has 11 locks. Here is my response: go.",
    ],
)
def test_what_only_mentions_a_tag_is_an_answer(text):
    assert (list(thinking(text)), without_thinking(text)) == ([], text)
