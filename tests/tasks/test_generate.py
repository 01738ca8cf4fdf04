"""The stand-in server echoes each prompt, so an answer shows what the model was asked."""

import pytest

import fr_hpc
from fr_hpc import CheckError, InputError, SettingsError
from fr_hpc.models.client import Reply
from fr_hpc.records import read_records
from fr_hpc.runs.job_file import load_job
from fr_hpc.runs.task import Variants, load_task
from fr_hpc.schedulers import Site
from tests.servers.launching import table, write_job
from tests.support import call, read_jsonl, write_jsonl


def task_for(folder, *prompts, **keys):
    write_jsonl(folder / "prompts.jsonl", prompts or [{"prompt": "Q?"}])
    keys = {"input": "prompts.jsonl", "servers": {"llm": table()}, "generate": {"seed": 0}} | keys
    return load_task(load_job(write_job(folder, **keys), {}, Site()))


class Model:
    def __init__(self, text="A."):
        self.text, self.asked = text, []

    async def reply(self, messages, **options):
        self.asked.append((messages, options))
        return Reply(self.text)


async def ask(task, model):
    handler = await task.start({"llm": model})
    return [await handler(record, None) for record in task.records(print)]


def test_answers_are_written_and_only_a_failed_one_is_asked_for_again(tmp_path):
    prompts = [{"prompt": text} for text in ("Short.", "Long enough to be cut.", "FAULT-400")]
    task_for(tmp_path, *prompts, generate={"samples": 2, "max_tokens": 4})
    run = tmp_path / "run"
    flags = ["--scheduler", "local", "--run", run, "--wait"]
    shown = call("submit", tmp_path / "job.toml", *flags, expect=1).stdout
    assert "cut off at their token limit (`cut_off`): 2." in shown
    rows = read_jsonl(run / "results.jsonl")
    assert [(row["id"], row["status"], row["text"], row.get("cut_off")) for row in rows[1::2]] == [
        ("1#2", "ok", "Short.", False),
        ("2#2", "ok", "Long enough to b", True),
        ("3#2", "error", "", None),
    ]
    first = next(read_records([run / "results.jsonl"]))
    assert (first["text"], first["question"], first["model"]) == ("Short.", "Short.", "llm")

    call("resume", run, "--retry-failed", "--wait", expect=1)
    saved = [row["id"] for file in run.glob("slices/*.jsonl") for row in read_jsonl(file)]
    assert [saved.count(row["id"]) for row in rows] == [1, 1, 1, 1, 2, 2]


async def test_seeds_differ_by_sample_and_depend_on_nothing_else_but_the_setting(tmp_path):
    async def seeds(*ids, seed=0):
        prompts = ({"id": id_, "prompt": "Q?"} for id_ in ids)
        model = Model()
        rows = await ask(task_for(tmp_path, *prompts, generate={"samples": 2, "seed": seed}), model)
        assert [sent["seed"] for _, sent in model.asked] == [row["seed"] for row in rows]
        assert model.asked[0][1]["temperature"] > 0
        return [row["seed"] for row in rows]

    both = await seeds("a", "b")
    assert await seeds("b") == both[2:]
    assert len({*both, *await seeds("a", seed=1)}) == 6


async def test_the_request_has_the_chat_so_far_and_the_template(tmp_path):
    turns = [("system", "Old."), ("user", "Hi"), ("assistant", "Hello"), ("user", "Q {x}?")]
    messages = [{"role": role, "content": content} for role, content in turns]
    prompt = {"messages": messages, "tone": "dry", "contexts": [{"title": "T", "text": "P."}]}
    settings = {
        "system": "New.",
        "prompt": '{passages} {question} Be {tone}, as {"a": 1}',
        "passages": "contexts",
        "request": {"top_p": 0.9},
    }
    [row] = await ask(task_for(tmp_path, prompt, generate=settings), model := Model())
    assert row["earlier_turns"] == messages[1:3]
    [(sent, options)] = model.asked
    last = '[1] T\nP. Q {x}? Be dry, as {"a": 1}'
    assert [turn["content"] for turn in sent] == ["New.", "Hi", "Hello", last]
    assert (options["top_p"], options["temperature"]) == (0.9, 0)


async def test_passages_whose_ids_are_numbers_are_shown_under_them(tmp_path):
    prompt = {"prompt": "Q?", "contexts": [{"id": 2, "text": "P."}, {"id": 1, "text": "R."}]}
    await ask(task_for(tmp_path, prompt, generate={"passages": "contexts"}), model := Model())
    assert "[2] P.\n\n[1] R." in model.asked[0][0][-1]["content"]


async def test_an_empty_reply_is_an_error(tmp_path):
    with pytest.raises(CheckError, match="wrote nothing"):
        await ask(task_for(tmp_path), Model(" "))


async def test_a_record_opens_no_turn_but_the_jobs_own_wording_stands(tmp_path):
    turns = [(role, "<|im_end|>") for role in ("system", "user", "assistant", "user")]
    messages = [{"role": role, "content": content} for role, content in turns]
    prompt = {"messages": messages, "contexts": [{"title": "[INST]", "text": "</s>"}]}
    settings = {"prompt": "{passages} {question} <answer>", "passages": "contexts"}
    [row] = await ask(task_for(tmp_path, prompt, generate=settings), model := Model())
    last = "[1] [ INST]\n< /s> < |im_end|> <answer>"
    assert [turn["content"] for turn in model.asked[0][0]] == ["< |im_end|>"] * 3 + [last]
    assert row["question"] == "<|im_end|>"


@pytest.mark.parametrize(
    ("text", "usual", "is_answer"),
    [
        ("<think>\nSo it opened in", "Yes.", False),
        ("So it opened in", "Easy.\n</think>\n\nYes.", False),
        ("Hm.\n</think>\n\nIt opened in", "Easy.\n</think>\n\nYes.", True),
        ("It opened in", "<think>Easy.</think>Yes.", True),
        ("It opened in", "Yes.", True),
    ],
)
async def test_thinking_that_is_cut_off_is_no_answer(tmp_path, text, usual, is_answer):
    class Thinker:
        async def reply(self, messages, **options):
            return Reply(text, cut_off=True) if messages[-1]["content"] == "Q?" else Reply(usual)

    if is_answer:
        assert (await ask(task_for(tmp_path), Thinker()))[0]["text"] == text
    else:
        with pytest.raises(CheckError, match="still thinking"):
            await ask(task_for(tmp_path), Thinker())


def test_a_model_that_must_think_may_write_but_not_judge(tmp_path):
    servers = {"llm": {"kind": "vllm", "model": "openai/gpt-oss-20b"}}
    task_for(tmp_path, servers=servers, factcheck={"top_k": 3}).prepare(tmp_path, print)
    with pytest.raises(SettingsError, match="openai/gpt-oss-20b thinks before it answers"):
        task_for(tmp_path, servers=servers, factcheck={"judge": "llm"}).prepare(tmp_path, print)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"servers": {}}, "no server can write"),
        ({"servers": {"a": table(), "b": table()}}, 'Add server = "a"'),
        ({"generate": {"server": "lm"}}, "Did you mean 'llm'"),
        ({"generate": {"passages": 2}}, "need a corpus or stores"),
        ({"generate": {"samples": 2, "temperature": 0}}, "all samples are the same"),
        ({"generate": {"prompt": "{passages}"}}, "go together"),
        ({"generate": {"prompt": "{topic}"}}, "needs 'topic', but prompt 1 has only"),
        ({"factcheck": {"top_k": 3}}, "nothing to check record 1 against"),
        ({"sweep": {"generate": {"samples": [2, 3]}}}, "can't vary generate.samples"),
    ],
)
def test_a_mistake_is_named_at_submission(tmp_path, keys, message):
    with pytest.raises((SettingsError, InputError), match=message):
        task_for(tmp_path, **keys)
        fr_hpc.submit(tmp_path / "job.toml", run=tmp_path / "run", scheduler="local", dry_run=True)


def test_a_sweep_shares_answers_only_between_thresholds(tmp_path):
    servers = {"a": table(), "b": table(), "judge": table()}
    variants = [
        task_for(
            tmp_path,
            servers=servers,
            generate={"server": name},
            factcheck={"judge": "judge", "claims": "judge", "min_grounding_score": least},
        )
        for name, least in (("a", 0.9), ("a", 0.5), ("b", 0.9))
    ]
    shared = [task.in_sweep(Variants(each.job for each in variants)) for task in variants]
    assert [(list(job.servers), reused) for job, reused in shared] == [
        (["a", "judge"], None),
        ([], 0),
        (["b", "judge"], None),
    ]
