import math

import pytest

from fr_hpc.errors import CutOffError, JudgeError
from fr_hpc.models.client import Fault
from fr_hpc.models.client.connection import error_in
from fr_hpc.models.client.dialects import Dialect, OllamaDialect, VllmDialect, tokens_in
from tests.servers.launching import say

VLLM, OLLAMA, PLAIN = VllmDialect("m"), OllamaDialect("m"), Dialect("m")
SCHEMA = {"type": "object"}


def openai_reply(text, ending="length", top=None):
    candidates = [{"token": token, "logprob": logprob} for token, logprob in (top or {}).items()]
    logprobs = top and {"content": [{"token": text, "top_logprobs": candidates}]}
    choice = {"message": {"content": text}, "finish_reason": ending, "logprobs": logprobs}
    return {"choices": [choice]}


def test_vllm_gets_one_constrained_token_without_thinking():
    body = VLLM.choose(say("?"), "ABC").body
    assert (body["max_tokens"], body["temperature"]) == (1, 0)
    assert body["structured_outputs"] == {"choice": ["A", "B", "C"]}
    assert body["chat_template_kwargs"] == {"enable_thinking": False}


def test_any_other_server_gets_only_standard_fields():
    standard = {"model", "messages", "temperature", "max_tokens", "logprobs", "top_logprobs"}
    assert PLAIN.choose(say("?"), "ABC").body.keys() == standard


def test_ollama_may_not_truncate_and_gets_no_schema_with_logprobs():
    request = OLLAMA.choose(say("?"), "ABC")
    body = request.body
    assert request.route == "/api/chat"
    assert body["truncate"] is body["shift"] is body["think"] is False
    assert "format" not in body
    options = OLLAMA.chat(say("?"), 7, seed=1).body["options"]
    assert options == {"temperature": 0, "num_predict": 7, "seed": 1}


def test_spellings_of_a_letter_add_up_and_other_tokens_drop_out():
    top = {"A": math.log(0.3), " A": math.log(0.3), "B": math.log(0.2), "An": -1.6, "C": -9999.0}
    chances = VLLM.choose(say("?"), "ABC").read(openai_reply("A", top=top)).chances("ABC")
    assert chances == pytest.approx({"A": 0.75, "B": 0.25, "C": 0})


@pytest.mark.parametrize("top", [None, {"<think>": -0.001, "A": -14.0}])
def test_a_model_that_meant_no_letter_gives_no_verdict(top):
    with pytest.raises(JudgeError, match="<think>"):
        PLAIN.choose(say("?"), "ABC").read(openai_reply("<think>", top=top)).chances("ABC")


def test_without_logprobs_the_letter_itself_counts():
    assert PLAIN.choose(say("?"), "AB").read(openai_reply("B")).chances("AB") == {"A": 0, "B": 1}


def test_a_cut_off_reply_is_an_error_unless_only_blanks_were_cut():
    read = OLLAMA.chat(say("?"), 9, SCHEMA).read
    ended = {"done": True, "done_reason": "length"}
    assert not read({"message": {"content": '{"a": 1}\n \n'}, **ended}).cut_off
    with pytest.raises(CutOffError) as cut:
        read({"message": {"content": '{"a'}, **ended}).whole("m")
    assert cut.value.reply == '{"a'


def test_questions_are_split_at_the_count_and_go_to_ollama_alone():
    questions = {f"q{n}": {"type": "noul", "instructions": "?"} for n in range(130)}
    assert [len(each.body["questions"]) for each in VLLM.decide("s", questions)] == [64, 64, 2]
    sent = [list(each.body["questions"]) for each in OLLAMA.decide("s", questions)]
    assert sent == [[name] for name in questions]


def test_a_truncated_state_is_an_error():
    (request,) = PLAIN.decide("s", {"q": {}})
    with pytest.raises(Fault, match="too long") as fault:
        request.read({"answers": {"q": {}}, "truncated": True})
    assert fault.value.blames_request


@pytest.mark.parametrize(
    "body",
    [{"error": {"message": "no"}}, {"error": "no"}, {"detail": "no"}, "no\n"],
)
def test_errors_are_read_in_every_shape(body):
    assert error_in(body) == "no"


@pytest.mark.parametrize(
    "reply",
    [
        {"usage": {"prompt_tokens": 5, "completion_tokens": 2}},
        {"usage": {"input_tokens": 5, "output_tokens": 2}},
        {"prompt_eval_count": 5, "eval_count": 2},
    ],
)
def test_tokens_are_read_in_every_spelling(reply):
    assert tokens_in(reply) == (5, 2)
