"""Each adapter, with its real SDK, against a loopback server."""

import asyncio
import email.utils
import json
import math
import sys
import time
from contextlib import suppress

import msgspec
import pytest

from fr_hpc import status
from fr_hpc.errors import CheckError, CutOffError, ProviderError, RequestError, SettingsError
from fr_hpc.models.client import faults
from fr_hpc.models.providers import (
    LLMProvider,
    OpenAIProvider,
    ProviderSpec,
    as_provider,
)
from fr_hpc.runs.state.directory import Run
from fr_hpc.settings import parse
from fr_hpc.validation import prompts
from fr_hpc.validation.claims.llm import LLMExtractor
from fr_hpc.validation.judges.llm import LLMJudge
from fr_hpc.validation.roles import Claim, Pair
from tests.standins.hosted_api import HANGS, Fails, HostedAPI, Says
from tests.standins.rule_llm import ScriptedLLM
from tests.support import ROOT, call, read_jsonl, write_jsonl

KINDS = ["anthropic", "openai", "gemini", "ollama"]


def connect(kind, url, is_async=False):
    if kind == "anthropic":
        sdk = pytest.importorskip("anthropic")
        return (sdk.AsyncAnthropic if is_async else sdk.Anthropic)(api_key="k", base_url=url)
    if kind == "openai":
        sdk = pytest.importorskip("openai")
        return (sdk.AsyncOpenAI if is_async else sdk.OpenAI)(api_key="k", base_url=url)
    if kind == "gemini":
        options = {"base_url": url, "retry_options": {"attempts": 3, "initial_delay": 0.01}}
        return pytest.importorskip("google.genai").Client(api_key="k", http_options=options)
    sdk = pytest.importorskip("ollama")
    return (sdk.AsyncClient if is_async else sdk.Client)(url)


@pytest.fixture(scope="module")
def running_api():
    with HostedAPI() as api:
        yield api


@pytest.fixture
def api(running_api):
    running_api.script, running_api.requests = [], []
    return running_api


@pytest.fixture(
    scope="module",
    params=[(kind, mode) for kind in KINDS for mode in ("sync", "async")],
    ids="-".join,
)
def client(request, running_api):
    kind, mode = request.param
    client = connect(kind, running_api.url, mode == "async")
    yield client.aio if request.param == ("gemini", "async") else client


@pytest.fixture
def provider(client):
    return as_provider(client, "m")


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The waits that were due; none is made."""
    due, wait_s = [], faults.Fault.wait_s
    monkeypatch.setattr(faults.Fault, "wait_s", lambda *args: due.append(wait_s(*args)) or 0)
    return due


def complete(provider):
    return asyncio.run(provider.complete("Be brief.", "Hello"))


def test_one_client_answers_in_one_event_loop_after_another(api, provider, waits):
    api.script = [Says("Hi")]
    assert isinstance(provider, LLMProvider)
    assert [complete(provider) for _ in range(3)] == ["Hi"] * 3
    assert (len(api.requests), waits) == (3, [])
    sent = json.dumps(api.requests[0]["body"])
    assert "Be brief." in sent and "Hello" in sent


def test_a_rate_limit_is_waited_out_for_as_long_as_asked(api, provider, waits):
    api.script = [Fails(429, headers={"Retry-After": "7"}), Says("Hi")]
    assert complete(provider) == "Hi"
    assert len(waits) == 1 and 7 <= waits[0] <= 9


def test_an_outage_is_retried_with_backoff_and_not_by_the_sdk_too(api, provider, waits):
    api.script = [Fails(500, "The hamster is tired.")]
    with pytest.raises(ProviderError, match=r"5 attempts.*hamster"):
        complete(provider)
    assert len(api.requests) == 5
    assert waits == sorted(waits) and waits[-1] > 4 * waits[0]


@pytest.mark.parametrize(
    ("failure", "advice"),
    [
        (Fails(401), "API key"),
        (Fails(400, "API key not valid. Please pass a valid API key."), "API key"),
        (Fails(404), "model's name"),
        (Fails(400, "The model `m` has been deprecated."), "retired"),
        (Fails(429, "insufficient_quota"), "billing"),
        (Fails(400, "You have reached your specified API usage limits."), "spending cap"),
        (Fails(429, headers={"Retry-After": "86400"}), "86400 s"),
    ],
)
def test_a_lasting_fault_fails_at_once(api, provider, failure, advice):
    api.script = [failure]
    with pytest.raises(ProviderError, match=advice):
        complete(provider)
    assert len(api.requests) == 1


def test_a_prompt_that_is_too_long_blames_only_its_text(api, provider):
    api.script = [Fails(400, "the input length exceeds the context length")]
    with pytest.raises(RequestError, match="context length"):
        complete(provider)
    assert len(api.requests) == 1


def test_a_refusal_is_an_error_that_keeps_the_reply(api, provider):
    api.script = [Says("I can't help with that.", end="refusal")]
    # Ollama has no mark for a refusal, so there it is a reply that can't be read.
    with pytest.raises(CheckError) as caught:
        asyncio.run(LLMExtractor(provider).extract("Oslo is in Norway."))
    assert caught.value.reply == "I can't help with that."
    assert isinstance(caught.value, RequestError) or "Ollama" in str(provider)


def test_an_empty_reply_is_an_error(api, provider):
    api.script = [Says("")]
    with pytest.raises(RequestError, match="empty"):
        complete(provider)


def test_a_cut_off_reply_is_an_error_even_when_it_parses(api, provider):
    api.script = [Says('{"claims": []}', end="length")]
    with pytest.raises(CutOffError) as caught:
        asyncio.run(LLMExtractor(provider).extract("Oslo is in Norway."))
    assert caught.value.reply == '{"claims": []}'


def test_a_silent_server_meets_the_deadline(api, client, provider):
    api.script = [HANGS]
    with pytest.raises(ProviderError, match=r"2 attempts of up to 0\.1 s"):
        complete(type(provider)(client, "m", timeout_s=0.1, retries=1))


def test_extraction_sends_its_schema_and_a_token_limit(api, provider):
    claims = asyncio.run(LLMExtractor(provider).extract("Oslo is in Norway."))
    assert claims == [Claim("Oslo is in Norway.", (0, 18))]
    sent = json.dumps(api.requests[0]["body"])
    assert json.dumps(prompts.EXTRACT_SCHEMA) in sent
    assert any(f'"{key}": 290' in sent for key in ("max_tokens", "maxOutputTokens", "num_predict"))


@pytest.mark.parametrize("kind", ["openai", "gemini", "ollama"])
def test_logprobs_beat_the_confidence_that_the_model_states(api, kind):
    chances = {"supp": 0.5, "support": 0.1, "contr": 0.15, "un": 0.05, "maybe": 0.2}
    tokens = [
        ('{"verdicts":[{"index":0,"polarity":"', {}),
        ("supp", {token: math.log(chance) for token, chance in chances.items()}),
        ('orts","confidence":1.0}]}', {}),
    ]
    api.script = [Says("".join(token for token, _ in tokens), tokens=tokens)]
    judge = LLMJudge(as_provider(connect(kind, api.url), "m"))
    assert asyncio.run(judge.judge([Pair("p", "c")])) == [pytest.approx((0.75, 0.1875, 0.0625))]
    assert "logprobs" in json.dumps(api.requests[0]["body"])


def test_logprobs_that_all_but_miss_the_labels_are_not_used(api):
    tokens = [
        ('[{"index":0,"polarity":"', {}),
        ("supports", {"yes": -0.01, "supports": -9.0}),
        ('","confidence":0.6}]', {}),
    ]
    api.script = [Says("".join(token for token, _ in tokens), tokens=tokens)]
    judge = LLMJudge(as_provider(connect("ollama", api.url), "m"))
    assert asyncio.run(judge.judge([Pair("p", "c")]))[0].supports == 0.6


def test_what_a_model_does_not_take_is_left_out_from_then_on(api):
    verdict = Says('[{"index": 0, "polarity": "supports", "confidence": 0.8}]')
    api.script = [
        Fails(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        Fails(400, "Unsupported value: 'temperature' does not support 0 with this model."),
        Fails(403, "You are not allowed to request logprobs from this model"),
        Fails(400, "'response_format' of type 'json_schema' is not supported with this model."),
        verdict,
    ]
    judge = LLMJudge(as_provider(connect("openai", api.url), "m"))
    for _ in range(2):
        assert asyncio.run(judge.judge([Pair("p", "c")]))[0].supports == 0.8
    assert len(api.requests) == 6
    assert set(api.requests[-1]["body"]) == {"model", "messages", "max_completion_tokens"}


@pytest.mark.parametrize("thoughts", ["", '["Oslo is', "<think>" + "Well... " * 99], ids=len)
def test_a_model_that_spends_its_limit_on_thinking_gets_more(api, thoughts):
    api.script = [Says(thoughts, end="length"), Says('["Oslo is in Norway."]')]
    extractor = LLMExtractor(as_provider(connect("openai", api.url), "m"))
    for _ in range(2):
        assert len(asyncio.run(extractor.extract("Oslo is in Norway."))) == 1
    assert [sent["body"]["max_tokens"] for sent in api.requests] == [290, 8192, 8192]


def test_ollama_is_told_not_to_truncate_and_may_pad_its_json(api):
    api.script = [Says('{"claims": []}\n\n  \n', end="length")]
    extractor = LLMExtractor(as_provider(connect("ollama", api.url), "m"))
    assert asyncio.run(extractor.extract("Tea is lovely.")) == []
    body = api.requests[0]["body"]
    assert (body["truncate"], body["shift"], body["think"]) == (False, False, False)


@pytest.mark.parametrize(
    ("kind", "model"),
    [
        ("anthropic", "claude-haiku-4-5-20251001"),
        ("openai", "gpt-5.4-mini"),
        ("gemini", "gemini-3.5-flash"),
    ],
)
@pytest.mark.parametrize("chosen", [None, "my-model"])
def test_the_model_is_the_default_unless_one_is_named(api, kind, model, chosen):
    api.script = [Says("Hi")]
    complete(as_provider(connect(kind, api.url), chosen))
    sent = api.requests[0]
    assert sent["body"].get("model", sent["path"].split("/")[-1].split(":")[0]) == (chosen or model)


@pytest.mark.parametrize(
    ("model", "fields"),
    [
        (None, "max_completion_tokens reasoning_effort temperature logprobs top_logprobs"),
        ("gpt-5-mini", "max_completion_tokens"),
        ("o3", "max_completion_tokens"),
        ("gpt-4.1", "max_tokens temperature logprobs top_logprobs"),
    ],
)
def test_an_openai_model_gets_only_what_it_takes(api, model, fields):
    asyncio.run(LLMJudge(as_provider(connect("openai", api.url), model)).judge([Pair("p", "c")]))
    (sent,) = api.requests
    assert sent["body"].keys() - {"model", "messages", "response_format"} == set(fields.split())


@pytest.mark.parametrize(
    ("model", "level"), [(None, "minimal"), ("gemini-3.7-flash", "low"), ("gemini-2.5-pro", None)]
)
def test_a_gemini_model_gets_only_what_it_takes(api, model, level):
    asyncio.run(LLMJudge(as_provider(connect("gemini", api.url), model)).judge([Pair("p", "c")]))
    config = api.requests[0]["body"]["generationConfig"]
    assert config.get("thinkingConfig", {}).get("thinkingLevel") == level
    assert ("temperature" in config) == ("logprobs" in config) == (level is None)


def test_a_400_for_a_limit_that_thinking_used_up_is_no_bad_request(api):
    words = "Could not finish the message because max_tokens or model output limit was reached."
    api.script = [Fails(400, words), Says("Hi")]
    assert complete(as_provider(connect("openai", api.url), "o3")) == "Hi"
    assert [sent["body"]["max_completion_tokens"] for sent in api.requests] == [4096, 8192]


def test_ollama_needs_a_model(api):
    with pytest.raises(SettingsError, match="model="):
        as_provider(connect("ollama", api.url))


@pytest.mark.parametrize("llm", ["gpt-4o", object(), {"model": "x"}])
def test_an_unknown_client_is_answered_with_what_is_accepted(llm):
    with pytest.raises(SettingsError, match=r"Anthropic, OpenAI, Google GenAI or Ollama.*complete"):
        as_provider(llm)


def test_a_subclass_of_an_adapter_is_called_through_its_own_complete(api):
    class Cached(OpenAIProvider):
        async def complete(self, system, user):
            return "cached"

    assert complete(as_provider(Cached(connect("openai", api.url)))) == "cached"


def test_a_plain_provider_is_retried_and_then_fails_with_a_typed_error():
    assert complete(as_provider(ScriptedLLM(OSError("reset"), KeyError("x"), "Hi"))) == "Hi"
    down = ScriptedLLM(RuntimeError("down"))
    with pytest.raises(ProviderError, match="RuntimeError: down"):
        complete(as_provider(down))
    assert len(down.systems) == 5


def test_a_plain_provider_must_return_text():
    with pytest.raises(RequestError, match="NoneType, not str"):
        complete(as_provider(ScriptedLLM(None)))


def test_retry_after_may_be_a_date_or_stand_in_the_body():
    error = RuntimeError("{'@type': 'google.rpc.RetryInfo', 'retryDelay': '41s'}")
    assert faults.Fault.of(error).retry_after_s == 41
    error.headers = {"Retry-After": email.utils.formatdate(time.time() + 200, usegmt=True)}
    assert 100 < faults.Fault.of(error).retry_after_s <= 200
    error.headers = {"Retry-After": "soon"}
    assert faults.Fault.of(error).retry_after_s == 0


@pytest.mark.parametrize("kind", KINDS)
def test_a_job_file_takes_its_key_from_the_environment_and_keeps_none(api, kind, monkeypatch):
    connect(kind, api.url)  # skips without the SDK
    table = {"kind": kind, "model": "m", "url": api.url, "key_env": "OUR_KEY"}
    spec = parse(ProviderSpec, table, "job.toml")
    with pytest.raises(SettingsError, match="export OUR_KEY"):
        spec.connect()
    monkeypatch.setenv("OUR_KEY", "s3cret")
    api.script = [Says("Hi")]
    assert complete(spec.connect()) == "Hi"
    assert "s3cret" in str(api.requests[0]["headers"])
    assert b"s3cret" not in msgspec.json.encode(spec)


@pytest.mark.parametrize("kind", KINDS)
def test_no_proxy_catches_a_call_to_this_machine(api, kind, monkeypatch):
    connect(kind, api.url)
    api.script = [Says("Hi")]
    with HostedAPI() as proxy:
        proxy.script = [Says("Caught")]
        for variable in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(variable, proxy.url)
        for variable in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(variable, raising=False)
        assert complete(ProviderSpec(kind, "m", api.url).connect()) == "Hi"


@pytest.mark.parametrize("kind", KINDS)
def test_the_makers_key_goes_to_no_other_url(api, kind, monkeypatch):
    connect(kind, api.url)
    api.script = [Says("Hi")]
    for maker in ("OPENAI", "ANTHROPIC", "GEMINI", "GOOGLE", "OLLAMA"):
        monkeypatch.setenv(f"{maker}_API_KEY", "s3cret")
        monkeypatch.setenv(f"{maker}_AUTH_TOKEN", "s3cret")
        monkeypatch.setenv(f"{maker}_CUSTOM_HEADERS", "Authorization: Bearer s3cret")
    monkeypatch.setenv("OLLAMA_HOST", api.url)
    for url in [api.url, None] if kind == "ollama" else [api.url]:
        assert complete(ProviderSpec(kind, "m", url).connect()) == "Hi"
    assert "s3cret" not in str(api.requests)


def test_the_usual_variable_serves_the_maker_alone(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with pytest.raises(SettingsError, match="export OPENAI_API_KEY"):
        ProviderSpec("openai").key()
    monkeypatch.setenv("OPENAI_API_KEY", "s3cret")
    urls = [
        None,
        "https://api.openai.com/v1",
        "http://api.openai.com",
        "https://api.openai.com.test",
    ]
    assert [ProviderSpec("openai", url=url).key() for url in urls] == ["s3cret"] * 2 + [None] * 2


@pytest.mark.parametrize(
    "table",
    [{"key_env": "sk-s3cret"}, {"api_key": "s3cret"}, {"url": "http://me:s3cret@127.0.0.1/v1"}],
)
def test_a_key_in_a_job_file_is_refused_without_being_repeated(table):
    with pytest.raises(SettingsError) as caught:
        parse(ProviderSpec, {"kind": "openai"} | table, "job.toml")
    assert "s3cret" not in str(caught.value)


def test_a_run_uses_its_provider_and_stores_no_key(api, tmp_path, monkeypatch):
    pytest.importorskip("openai")
    monkeypatch.setenv("OUR_KEY", "s3cret")
    text = "Oslo is in Norway."
    write_jsonl(tmp_path / "in.jsonl", [{"id": 1, "text": text, "contexts": [text]}])
    (tmp_path / "job.toml").write_text(f"""
        input = "in.jsonl"
        [factcheck]
        claims = "hosted"
        judge = "hosted"
        providers.hosted = {{ kind = "openai", url = "{api.url}", key_env = "OUR_KEY" }}
    """)
    call("submit", "job.toml", "--run", "run", "--scheduler", "local", "--wait", cwd=tmp_path)
    assert read_jsonl(tmp_path / "run" / "results.jsonl")[0]["overall_score"] == 0.9
    assert {sent["headers"]["Authorization"] for sent in api.requests} == {"Bearer s3cret"}
    for path in (tmp_path / "run").rglob("*"):
        with suppress(IsADirectoryError, FileNotFoundError):  # the gather job may still be tidying
            assert b"s3cret" not in path.read_bytes()


def test_a_released_run_keeps_the_default_model_that_it_began_with(tmp_path):
    manifest = json.loads((ROOT / "tests/release/run-format-1/run.json").read_text())
    manifest["job"]["factcheck"]["providers"] = {"h": {"kind": "openai"}}
    manifest["settings"]["factcheck"]["providers"] = {"h": {"model": "gpt-4o-mini"}}
    (tmp_path / "run.json").write_text(json.dumps(manifest))
    run = Run.open(tmp_path)
    assert run.job.table("factcheck")["providers"]["h"]["model"] == "gpt-4o-mini"
    assert run.manifest.overrides["factcheck.providers.h.model"] == "gpt-4o-mini"


def test_a_spending_cap_stops_a_run_at_once_and_blames_no_record(api, tmp_path):
    pytest.importorskip("openai")
    api.script = [Fails(400, "You have reached your specified API usage limits.")]
    records = [{"id": n, "text": f"It is {n}.", "contexts": [f"It is {n}."]} for n in range(200)]
    write_jsonl(tmp_path / "in.jsonl", records)
    (tmp_path / "job.toml").write_text(f"""
        input = "in.jsonl"
        in_flight = 8
        factcheck.judge = "hosted"
        factcheck.providers.hosted = {{ kind = "openai", url = "{api.url}" }}
    """)
    flags = ["--run", "run", "--scheduler", "local", "--wait"]
    done = call("submit", "job.toml", *flags, cwd=tmp_path, expect=1)
    assert "spending cap" in done.stdout + done.stderr
    assert status(tmp_path / "run").failed == 0
    assert not list(tmp_path.glob("run/logs/round2*"))


def test_a_missing_sdk_names_its_extra(api, monkeypatch):
    monkeypatch.setitem(sys.modules, "anthropic", None)
    with pytest.raises(SettingsError, match=r"frhpc\[anthropic\]"):
        ProviderSpec("anthropic", url=api.url).connect()
