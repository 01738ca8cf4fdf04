"""`--reuse`. The runs are real, but their records are done in this process, by made-up models."""

import asyncio
import json
import random
import re
import shutil
import stat
import zlib
from collections import defaultdict
from contextlib import chdir
from pathlib import Path

import pytest

import fr_hpc
from fr_hpc.errors import UsageError
from fr_hpc.runs.control.gather import gather
from fr_hpc.runs.state.directory import Run, open_runs, with_needs
from fr_hpc.runs.state.leases import take_lease, withdraw_unfinished
from fr_hpc.runs.state.versions import basis_of, pin_versions
from fr_hpc.runs.task import load_task
from fr_hpc.runs.worker.attempt import Attempt
from fr_hpc.runs.worker.task_process import TaskProcess
from fr_hpc.validation.claims.llm import WindowExtractor
from fr_hpc.validation.judges.known_pairs import SUPPORTED, UNSUPPORTED
from fr_hpc.validation.judges.nli_model import NLIModel
from fr_hpc.validation.roles import Claim, Probabilities
from tests.servers.launching import table
from tests.store import word_model
from tests.support import ROOT, call, frhpc, read_jsonl, write_jsonl

THINGS = ["Alder Bridge", "Birch Tower", "Cedar Mill", "Dunlin Hall", "Elm Chapel"]
SAID = ["opened in 19{}", "is {} metres tall", "has {} windows"]
LLM = {"factcheck.providers.llm": {"kind": "ollama", "model": "one", "url": "http://127.0.0.1:9"}}


def fact(chance, thing=None):
    return f"{thing or chance.choice(THINGS)} {chance.choice(SAID).format(chance.randint(10, 12))}."


def answer(chance):
    record = {"text": " ".join(fact(chance) for _ in range(chance.randint(1, 2)))}
    extras = [{}, {}, {"contexts": [fact(chance)]}, {"question": "What is known?"}]
    return record | chance.choice(extras)


async def work(run, slices=None, *, finishes=True):
    """What a worker does, without its processes."""
    process = TaskProcess(run.job, 1, defaultdict(float), [])
    process._handler = await process._task.start({})
    pin_versions(run, process._task)
    for slice_ in sorted(set(range(run.slices)[:slices]) - set(run.done())):
        number = run.latest_attempts().get(slice_, 0) + 1
        take_lease(run, slice_, number, "test")
        attempt = Attempt(run, process._task, slice_, number, basis_of(run))
        for position in sorted(attempt.left):
            line, reused = attempt.history.inputs[position], attempt.reused_row(position)
            row, replies, _ = await process._do(0, line, reused, run.earlier_replies)
            if isinstance(row, bytes):
                attempt.save_replies(position, *replies)
                attempt.save_row(position, row)
            else:
                attempt.hold_error(position, row.message)
        attempt.save_held_errors()
        attempt.close({}, is_trusted=finishes)


class Desk:
    def __init__(self, folder, seed=0):
        self.folder, self.asked, chance = folder, [], random.Random(seed)
        self.answers = [answer(chance) for _ in range(6)]
        self.documents = {t: [fact(chance, t) for _ in range(4)] for t in THINGS}
        self.settings = {"factcheck.embedding_model": word_model.NAME, "slice_size": 2}
        self.settings |= {"factcheck.corpus": str(folder / "docs.jsonl")} | LLM
        self.train("judge", "a")

    def train(self, name, weights):
        (self.folder / name).mkdir(exist_ok=True)
        (self.folder / name / "model.bin").write_text(weights)
        self.settings["factcheck.nli_model"] = str(self.folder / name)

    def submit(self, name, reuse=None, only=None, dry_run=True):
        documents = [{"id": t, "text": " ".join(said)} for t, said in self.documents.items()]
        write_jsonl(self.folder / "docs.jsonl", documents)
        return fr_hpc.submit(
            input=write_jsonl(self.folder / "answers.jsonl", self.answers),
            run=self.folder / name,
            scheduler="local",
            settings=self.settings | {"reuse": reuse and self.folder / reuse, "only": only},
            dry_run=dry_run,
        )

    def run(self, name, reuse=None, only=None, **how_far):
        """Its rows, and what it asked the models."""
        self.asked.clear()
        path = self.submit(name, reuse, only)
        for run in with_needs(open_runs(path)):
            if how_far and not run.is_prerequisite:
                asyncio.run(work(run, **how_far))
                return None, set(self.asked)
            asyncio.run(work(run))
            gather(run)
        return read_jsonl(open_runs(path)[-1].results), set(self.asked)


@pytest.fixture
def desk(request, tmp_path, monkeypatch):
    desk = Desk(tmp_path, getattr(request, "param", 0))

    async def judge(model, pairs):
        weights = (Path(model.name) / "model.bin").read_text() + model.precision
        desk.asked += [(weights, *pair) for pair in pairs if pair not in SUPPORTED + UNSUPPORTED]
        return [made_up(weights, *pair) for pair in pairs]

    def made_up(weights, passage, claim):
        doubt = zlib.crc32(f"{weights}{passage}{claim}".encode()) % 100 / 600
        if claim in passage:
            return Probabilities(1 - doubt, 0, doubt)
        against = 0.8 * (claim[:16] in passage)
        return Probabilities(doubt, against, 1 - doubt - against)

    async def extract(extractor, text, conversation):
        model = extractor._ask.__self__.model
        desk.asked.append((model, text, conversation.question))
        return [Claim(each.rstrip(".") + ".", None) for each in text.split(". ")][: len(model) - 2]

    def create(model, settings):
        model.name, model.precision = settings.nli_model, settings.precision

    for name, fake in {"__init__": create, "load": lambda _: None, "judge": judge}.items():
        monkeypatch.setattr(NLIModel, name, fake)
    # Templates would take half of the time.
    monkeypatch.setattr("fr_hpc.runs.control.gather.timings_page", lambda _: "")
    monkeypatch.setattr("fr_hpc.runs.control.rounds.write_script", lambda *_: None)
    monkeypatch.setattr(WindowExtractor, "extract_within", extract)
    monkeypatch.setitem(word_model.embedding._models, (word_model.NAME, None), word_model.Model())
    return desk


def change_something(desk, chance):
    answers, thing = desk.answers, chance.choice(list(desk.documents))
    at = chance.randrange(len(answers))
    settings = [
        ("factcheck.top_k", chance.choice([1, 2, 5])),
        ("factcheck.min_grounding_score", chance.choice([0.7, 0.95])),
        ("factcheck.precision", chance.choice(["fp32", "int8"])),
        ("factcheck.calibrate", chance.choice([True, False])),
        ("factcheck.claims", chance.choice(["llm", "sentences"])),
        ("factcheck.providers.llm", LLM["factcheck.providers.llm"] | {"model": "other"}),
        ("slice_size", chance.randint(1, 4)),
    ]
    changes = [
        lambda: answers.insert(at, answer(chance)),
        lambda: answers[at].update(text=f"{answers[at]['text']} {fact(chance)}"),
        lambda: answers[at].update(topic=thing),
        lambda: answers.pop(at),
        lambda: chance.shuffle(answers),
        lambda: desk.documents[thing].insert(1, fact(chance, thing)),
        lambda: desk.documents.pop(thing),
        lambda: desk.train("judge", chance.choice("abc")),
        *[lambda: desk.settings.update([chance.choice(settings)])] * 4,
    ]
    chance.choice(changes)()


@pytest.mark.parametrize("desk", range(6), indirect=True)
def test_a_reused_run_equals_a_fresh_one_and_asks_only_what_is_new(desk, request):
    chance = random.Random(request.node.name)
    desk.settings["factcheck.claims"] = chance.choice(["llm", "sentences"])
    _, held = desk.run("0")
    for number in range(1, 4):
        for _ in range(chance.randint(1, 2)):
            change_something(desk, chance)
        reused, asked = desk.run(str(number), reuse=str(number - 1))
        fresh, needed = desk.run(f"apart-{number}/run")  # with a store of its own
        assert reused == fresh
        assert asked == needed - held
        held = needed


def test_a_run_with_nothing_new_is_finished_by_submit_with_no_job(desk):
    desk.answers.append({"text": " "})  # an error that no model could mend
    first, _ = desk.run("first")
    second = desk.submit("second", reuse="first", dry_run=False)
    shutil.rmtree(desk.folder / "first")
    assert list(fr_hpc.results(second)) == first
    assert not any(second.glob("rounds/*"))
    assert "Reused from" in call("status", second, expect=1).stdout
    assert json.loads((second / "summary.json").read_text())["reused"]["rows"] == 7


def test_a_new_run_needs_nothing_of_the_old_folder_and_a_dry_run_can_be_replaced(desk):
    desk.run("first")
    desk.settings["factcheck.min_contradiction_score"] = 0.64
    desk.submit("second", reuse="first")
    run = Run.open(desk.submit("second", reuse="first"))
    shutil.rmtree(desk.folder / "first")
    desk.asked.clear()
    asyncio.run(work(run))
    assert not desk.asked
    assert gather(run).reused.replies
    assert not run.earlier_replies.exists()


@pytest.mark.parametrize("fate", ["cancelled", "distrusted", "withdrawn"])
def test_a_partial_run_lends_its_replies_unless_its_judge_failed(desk, fate):
    fresh, needed = desk.run("fresh")
    _, held = desk.run("first", slices=2, finishes=False)
    if fate == "withdrawn":
        withdraw_unfinished(Run.open(desk.folder / "first"))
    else:
        (desk.folder / "first" / fate).touch()
    rows, asked = desk.run("second", reuse="first")
    assert rows == fresh
    assert asked == (needed - held if fate == "cancelled" else needed)
    assert not Run.open(desk.submit("third", reuse="first")).done()  # no judge has vouched


def test_a_partial_run_hands_on_the_replies_that_it_had_yet_to_use(desk):
    desk.run("first")
    desk.settings["factcheck.min_contradiction_score"] = 0.64
    desk.run("second", reuse="first", slices=1)
    assert not desk.run("third", reuse="second")[1]


def test_a_judge_that_now_fails_the_known_pairs_is_found_out_though_it_has_nothing_to_judge(
    desk, monkeypatch
):
    async def yes(_, pairs):
        return [Probabilities(1, 0, 0)] * len(pairs)

    async def start_and_vouch(task):
        await task.start({})
        await task.vouch()

    desk.run("first")
    desk.settings["factcheck.top_k"] = 4
    monkeypatch.setattr(NLIModel, "judge", yes)
    with pytest.raises(fr_hpc.BackendError, match="known answers"):
        asyncio.run(start_and_vouch(load_task(Run.open(desk.submit("second", "first")).job)))


def test_only_flagged_answers_meet_the_new_judge_and_each_claim_says_who_judged(desk):
    desk.answers += [{"text": said[0]} for said in desk.documents.values()]
    first, _ = desk.run("first")
    desk.train("better", "b")
    fresh, needed = desk.run("fresh")
    mixed, asked = desk.run("mixed", reuse="first", only="flagged")
    passed = [all(claim["grounded"] for claim in row["claims"]) for row in first]
    assert set(passed) == {True, False}
    for has_passed, old, new, row in zip(passed, first, fresh, mixed, strict=True):
        renamed = json.loads(json.dumps(old).replace('"nli"', '"nli (first)"'))
        assert row == (renamed if has_passed else new)
    assert desk.run("whole", reuse="mixed") == (fresh, needed - asked)

    run = Run.open(desk.submit("failing", reuse="first", only="flagged"))
    withdraw_unfinished(run)  # as when the new judge fails the known pairs
    asyncio.run(work(run))
    assert gather(run).reused.rows == sum(passed)


def test_a_sweep_is_reused_and_its_variants_are_never_taken_for_plain_runs(desk):
    plain = dict(desk.settings)
    fresh, _ = desk.run("fresh")
    del desk.settings["slice_size"]
    desk.settings["factcheck.claims"] = "llm"
    desk.settings["sweep"] = {"factcheck": {"top_k": [4, 5], "min_grounding_score": [0.7, 0.9]}}
    desk.run("sweep")
    again = desk.submit("again", reuse="sweep", dry_run=False)
    assert all(run.is_finished for run in open_runs(again))
    desk.settings = plain
    assert desk.run("plain", reuse="sweep")[0] == fresh


def test_generated_answers_are_reused_by_real_workers(tmp_path):
    prompts = [{"id": n, "question": f"Is {thing} open?"} for n, thing in enumerate(THINGS)]
    settings = {"servers.writer": table(), "generate.samples": 2}

    def run(name, count, **told):
        path = tmp_path / name
        file = write_jsonl(tmp_path / "prompts.jsonl", prompts[:count])
        fr_hpc.submit(run=path, input=file, scheduler="local", settings=settings | told, wait=True)
        requests = json.loads((path / "timings.json").read_text())["servers"]["writer"]["requests"]
        return list(fr_hpc.results(path)), requests

    first, _ = run("first", 3)
    prompts[0]["topic"] = "bridges"
    second, requests = run("second", 4, reuse=tmp_path / "first")
    assert [row["text"] for row in second[:6]] == [row["text"] for row in first]
    assert (second[0]["topic"], requests) == ("bridges", 2)


@pytest.mark.parametrize("closed", ["first", "first/results.jsonl"])
def test_the_new_run_is_as_closed_as_the_earlier_one(desk, closed):
    desk.run("first")
    (desk.folder / closed).chmod(0o700)
    assert stat.S_IMODE(desk.submit("second", reuse="first").stat().st_mode) == 0o700


def test_what_cannot_be_reused_is_refused_with_the_reason(desk):
    desk.run("first")
    with pytest.raises(fr_hpc.SettingsError, match="needs the run with the flags"):
        desk.submit("second", only="flagged")
    with pytest.raises(UsageError, match="not a run's folder"):
        desk.submit("second", reuse="judge")
    desk.settings = {"task": "json:loads"}
    with pytest.raises(UsageError, match="can't tell what decides"):
        desk.submit("second", reuse="first")
    flags = ["--input", desk.folder / "first/results.jsonl", "--corpus", desk.folder / "docs.jsonl"]
    said = call("submit", *flags, "--run", desk.folder / "second", "--dry-run", expect=2).stderr
    assert "--reuse RUN" in said
    assert not (desk.folder / "second").exists()


def test_the_manual_from_a_first_run_through_a_mended_document_to_a_diff(tmp_path):
    """Its commands as they stand. The index is real, and a stand-in server judges."""
    commands = (ROOT / "docs/reuse.md").read_text().split("```")[1].splitlines()
    first, second, diff = (line.split()[1:] for line in commands if line.startswith("frhpc"))
    for name in ("answers.jsonl", "docs.jsonl"):
        shutil.copy(ROOT / "jobs/example" / name, tmp_path)
    cheap = {f"servers.judge.{key}": value for key, value in table(api="chat").items()}
    cheap |= {"factcheck.judge": "judge", "factcheck.search_type": "keyword", "scheduler": "local"}
    frhpc(*first, *(f"--set={k}={json.dumps(v)}" for k, v in cheap.items()), cwd=tmp_path)

    answers, documents = tmp_path / "answers.jsonl", tmp_path / "docs.jsonl"
    mended = documents.read_text().replace(
        "free.", "free. A jazz band plays on deck every Friday.", 1
    )
    documents.write_text(mended)
    write_jsonl(
        answers, [*read_jsonl(answers), {"id": "new", "text": "The museum opened in 1990."}]
    )
    assert "Reused from runs/first" in frhpc(*second, cwd=tmp_path).stdout
    reused = json.loads((tmp_path / "runs/second/summary.json").read_text())["reused"]
    timings = json.loads((tmp_path / "runs/second/timings.json").read_text())
    known_pairs = timings["servers"]["judge"]["requests"] - reused["new_replies"]
    assert 0 < reused["new_replies"] < reused["replies"]
    assert 2 <= known_pairs < reused["replies"]

    with chdir(tmp_path):
        shown = call(*diff, "--fail-on-worse").stdout
    assert re.search(r"New in new.*Mended in a2.*jazz band", shown, re.DOTALL)
