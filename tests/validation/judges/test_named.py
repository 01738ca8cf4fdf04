"""Each named judge's exact input and its reading of the output.

The published weights are not used. A small judge gets a tiny random model of its architecture, and
a large one gets the stand-in server.
"""

import pytest
import torch
from safetensors.torch import load_file, save_file

from fr_hpc import FactChecker, JudgeError, SettingsError
from fr_hpc.models.client.dialects import Reply
from fr_hpc.servers import Server
from fr_hpc.validation import Pair, Probabilities
from fr_hpc.validation.judges import JUDGES
from fr_hpc.validation.judges.named.hhem import FOUNDATION
from fr_hpc.validation.settings import CheckSettings
from tests.servers.launching import environment, standin, starts, stats
from tests.standins import tiny

PASSAGE, CLAIM = "The mill opened in 1902. It is green.", "The mill is green."


def named(name, folder=None):
    models = {name: str(folder)} if folder else {}
    return JUDGES.load(name)(
        name, CheckSettings(judge_models=models, device="cpu", precision="fp32")
    )


def ids(text):
    return torch.tensor([tiny.tokenizer()(text, add_special_tokens=False).input_ids])


async def assert_reads(judge, text, supports):
    """Alone and beside a longer pair, it reads exactly `text`, and answers `supports`."""
    judge.load()
    [[row]] = judge.embedded.encode([Pair(PASSAGE, CLAIM)])
    assert tiny.tokenizer().decode(row[0]) == text
    _, answer = await judge.judge([Pair(PASSAGE * 2, CLAIM), Pair(PASSAGE, CLAIM)])
    assert answer == pytest.approx((supports.item(), 0, 1 - supports.item()), rel=1e-3)


async def test_factcg(tmp_path):
    network = tiny.deberta()
    text = (
        "[CLS]The mill opened in 1902.\nIt is green.\n\nChoose your answer: based on the paragraph "
        'above can we conclude that "The mill is green."?\n\nOPTIONS:\n- Yes\n- No\n'
        "I think the answer is [SEP]"
    )
    judge = named("factcg", tiny.save(tmp_path, network))
    [window] = judge.windows(PASSAGE)
    judge.load()
    assert tiny.tokenizer().decode(judge.embedded.encode([Pair(window, CLAIM)])[0][0][0]) == text
    [answer] = await judge.judge([Pair(PASSAGE, CLAIM)])
    assert answer.supports == pytest.approx(
        network(ids(text)).logits.softmax(-1)[0, 1].item(), 1e-4
    )


async def test_minicheck(tmp_path):
    network = tiny.t5("T5ForConditionalGeneration")
    folder = tiny.save(tmp_path, network, tiny.tokenizer("$A </s>"))
    text = f"predict: {PASSAGE}</s>{CLAIM}</s>"
    logits = network(ids(text), decoder_input_ids=torch.tensor([[0]])).logits[0, 0]
    await assert_reads(named("minicheck", folder), text, logits[[3, 209]].softmax(-1)[1])


async def test_hhem_runs_none_of_its_own_code(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    network = tiny.t5("T5ForTokenClassification")
    foundation = tmp_path / "models--google--flan-t5-base/snapshots" / FOUNDATION.partition("@")[2]
    tiny.save(foundation, network, tiny.tokenizer("$A </s>"))
    own = tmp_path / "hhem"
    own.mkdir()
    weights = load_file(foundation / "model.safetensors")
    save_file(
        {f"t5.{k}": v for k, v in weights.items()}, own / "model.safetensors", {"format": "pt"}
    )
    (own / "config.json").write_text('{"auto_map": {"AutoConfig": "remote.Config"}}')
    (own / "remote.py").write_text("raise SystemExit('remote code ran')")
    text = (
        "<pad> Determine if the hypothesis is true given the premise?\n\n"
        f"Premise: {PASSAGE}\n\nHypothesis: {CLAIM}</s>"
    )
    await assert_reads(named("hhem", own), text, network(ids(text)).logits[0, 0].softmax(-1)[1])


async def test_lettucedetect_takes_the_worst_token_of_the_claim(tmp_path):
    network = tiny.modernbert()
    text = f"[CLS]Summarize the following text:\npassage 1: {PASSAGE}\noutput:[SEP]{CLAIM}[SEP]"
    unsupported = network(ids(text)).logits[0, -len(CLAIM) - 1 : -1].softmax(-1)[:, 1]
    judge = named("lettucedetect", tiny.save(tmp_path, network))
    await assert_reads(judge, text, 1 - unsupported.max())


@pytest.mark.parametrize(("name", "sentences"), [("factcg", 110), ("minicheck", 125)])
async def test_long_evidence_is_split_between_sentences_and_the_best_part_answers(name, sentences):
    judge, read = named(name), []

    async def support(pairs):
        read.extend(pair.passage for pair in pairs)
        return [0.8 if "green" in pair.passage else 0.1 for pair in pairs]

    judge.support = support
    [answer] = await judge.judge([Pair("Rain fell all day. " * 130 + "It is green.", CLAIM)])
    assert [part.count("Rain fell all day.") for part in read] == [sentences, 130 - sentences]
    assert answer.supports == 0.8


@pytest.mark.parametrize(("raw", "polarity"), [(0.51, "supports"), (0.49, "unrelated")])
def test_the_models_own_threshold_decides_and_no_is_never_a_contradiction(raw, polarity):
    judge = named("factcg")

    async def support(pairs):
        return [raw] * len(pairs)

    judge.support, judge.load = support, lambda: None
    [claim] = FactChecker([], judge=judge).check(CLAIM, contexts=[PASSAGE]).claims
    [evidence] = claim.evidence
    assert (claim.polarity, evidence.contradicts) == (polarity, 0)
    assert (evidence.judge, evidence.raw[0]) == ("factcg", raw)


@pytest.fixture(scope="module")
def server():
    with Server(standin(api="chat")) as server:
        yield server


async def test_bespoke_minicheck_asks_sentence_by_sentence(server):
    judge = named("bespoke-minicheck")
    judge.use(server)
    [answer] = await judge.judge([Pair(PASSAGE, CLAIM)])
    assert answer == pytest.approx((0.95, 0, 0.05))  # "Yes" and "yes", not renormalised
    sent = stats(server.url)["last"]
    system, user = sent["messages"]
    assert system["content"].startswith("Determine whether the provided claim is consistent with")
    assert user == {"role": "user", "content": f"Document: {PASSAGE}\nClaim: {CLAIM}"}
    assert (sent["max_tokens"], sent["temperature"], sent["top_logprobs"]) == (1, 0, 5)
    [answer] = await judge.judge([Pair(PASSAGE, f"{PASSAGE} Swifts nest there.")])
    assert answer.supports == pytest.approx(0.02)


async def test_granite_guardians_yes_means_ungrounded(server):
    judge = named("granite-guardian")
    judge.use(server)
    assert (await judge.judge([Pair(PASSAGE, "Swifts nest there.")]))[0].supports < 0.05
    assert await judge.judge([Pair(PASSAGE, CLAIM)]) == [pytest.approx((0.95, 0, 0.05))]
    sent = stats(server.url)["last"]
    assert sent["messages"] == [{"role": "assistant", "content": CLAIM}]
    assert sent["documents"] == [{"doc_id": "0", "text": PASSAGE}]
    options = {"guardian_config": {"criteria_id": "groundedness"}, "think": False}
    assert sent["chat_template_kwargs"] == options


@pytest.mark.parametrize(
    ("name", "yes"), [("bespoke-minicheck", "Yes"), ("granite-guardian", "<score> no </score>")]
)
async def test_without_logprobs_the_text_decides_and_any_other_reply_is_an_error(name, yes):
    class Replying:
        async def reply(self, *_, **__):
            return Reply(text)

    judge, text = named(name), yes
    judge.use(Replying())
    assert await judge.judge([Pair(PASSAGE, CLAIM)]) == [Probabilities(1, 0, 0)]
    text = "The"
    with pytest.raises(JudgeError, match="answered 'The'"):
        await judge.judge([Pair(PASSAGE, CLAIM)])


def test_the_library_starts_one_server_and_runs_remote_code_only_on_request(tmp_path):
    def checker(**table):
        return FactChecker(
            [], judge="bespoke-minicheck", judge_servers={"bespoke-minicheck": table}
        )

    table = {"env": environment(tmp_path, "vllm"), "args": ["--trust-remote-code"]}
    with pytest.raises(SettingsError, match="--trust-remote-code"):
        checker()
    with pytest.raises(SettingsError, match="`revision`"):
        checker(**table, model="someone/else")
    for _ in range(2):
        assert checker(**table).check(CLAIM, contexts=[PASSAGE]).claims[0].grounded
    [start] = starts(tmp_path)
    assert "--revision 1ed7786bcda3fa1dc35f7c4ed9e3f36b785d33b8" in " ".join(start["argv"])


@pytest.mark.parametrize(("name", "hint"), [("factgc", "factcg"), ("nli", "nli_model")])
def test_weights_for_no_known_judge_are_refused(name, hint):
    with pytest.raises(SettingsError, match=hint):
        FactChecker([], judge="factcg", judge_models={name: "copy"})
