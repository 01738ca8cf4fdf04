"""The known layouts: how to tell each tool's files, and where they keep their fields."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from fr_hpc.records.names import ANSWERS, CHATS, DEEPEVAL_ANSWERS, RETRIEVED
from fr_hpc.records.paths import MISSING, follow, look_up
from fr_hpc.records.rows import JsonObject

ByRole = Mapping[str, tuple[str, ...]]


class Layout(NamedTuple):
    """A mark is conditions joined by `&`: `path` is there, `path=a,b` is a or b, `path=` is blank.

    Of several marks any will do. Of several paths, the first that has a value is taken.
    """

    name: str
    marks: tuple[str, ...]  # of a file's first row
    columns: ByRole = {}  # in place of a role's usual names
    paths: ByRole = {}  # to what lies deeper. The path "" is the row itself
    only_replies: bool = False  # anything else in the text's place is no answer
    quotes_texts: bool = False  # a plain text may be spelled as JSON too
    rows_in: tuple[str, ...] = ()  # where the rows are, if the file is one object
    answers: tuple[str, ...] = ()  # marks of the rows to check, where others are only steps
    once_in: tuple[str, ...] = ()  # paths to what makes two rows with one text the same answer
    repeat: str = ""  # the field that counts the times that an id was run
    has_own_ids: bool = False  # each file uses the same ids
    bulk: tuple[str, ...] = ()  # fields too large to copy into every result
    refusal: str = ""  # why there is nothing to check


def _under(parent: str, *names: str) -> tuple[str, ...]:
    return tuple(f"{parent}.{name}" for name in names)


_ASKED = ("question", "query", "input", "prompt")
_ANSWERED = ("answer", "output", "response", "result", "text", "content")
_NOT_IN_CONTEXT = {"contexts": ("contexts", *RETRIEVED)}  # where `context` holds tokens or ids

LAYOUTS = (
    Layout(
        "batch output",  # OpenAI's and Anthropic's, and vLLM's, which follows OpenAI's
        (
            "custom_id & response.body",
            "custom_id & response.status_code",
            "custom_id & response.choices",
            "custom_id & result.type",
            "custom_id & error & response=",
        ),
        columns={"id": ("custom_id",)},
        only_replies=True,
        paths={
            "text": ("response.body", "result.message", "response"),
            "error": (
                *("error", "response.body.error", "result.error.error", "result.error"),
                *("result.type", "response.status_code"),
            ),
        },
    ),
    Layout(
        "Gemini's batch output",
        (
            "key & response.candidates",
            "key & response.promptFeedback",
            "key & error.message & response= & text=",
            "key & status.message & response= & text=",
            "key & request.contents & response",
        ),
        columns={"id": ("key",)},
        only_replies=True,
        paths={
            "text": ("response",),
            "question": ("request.contents",),
            "error": ("error", "status"),
        },
    ),
    # Its own `text` holds settings.
    Layout(
        "OpenAI's Responses API", ("object=response",), only_replies=True, paths={"text": ("",)}
    ),
    Layout(
        "Ollama's /api/generate",
        ("response & done=true,false & text=", "response & done_reason & text="),
        columns=_NOT_IN_CONTEXT,
        paths={"text": ("response",)},
    ),
    Layout(
        "lm-evaluation-harness",
        ("doc_id & resps.0.0.1=True,False",),
        refusal="these samples hold the likelihoods of given choices, and no written answer.",
    ),
    Layout(
        "lm-evaluation-harness",
        ("doc_id & resps & arguments", "doc_id & resps & filtered_resps"),
        paths={
            "id": ("doc_id",),
            "text": ("resps.*.*",),
            "question": (*_under("doc", *_ASKED), "arguments.gen_args_0.arg_0", "arguments.0.0"),
        },
        once_in=("doc_id",),  # a sample is logged once for each filter
        has_own_ids=True,
    ),
    Layout(
        "Inspect",
        ("id & epoch & output.choices", "id & epoch & input & target & error.message"),
        paths={"id": ("id",), "text": ("output",), "question": ("messages", "input")},
        rows_in=("samples",),
        repeat="epoch",
        has_own_ids=True,
        bulk=("events", "events_data", "attachments"),
    ),
    Layout(
        "LangSmith",
        ("run_type & inputs",),
        paths={
            "text": (
                *_under("outputs", "generations.*.*", "generations.*.*.text"),
                *("outputs", *_under("outputs", *_ANSWERED)),
            ),
            "question": _under("inputs", *_ASKED, "messages", "prompts.0"),
        },
        answers=("run_type=llm", "run_type=chain & parent_run_id="),
        once_in=("trace_id",),
    ),
    Layout(
        "Langfuse",
        (
            "type=GENERATION,SPAN,EVENT & input & output",
            *(f"type & input & output & {trace}" for trace in ("traceId", "trace_id")),
            "bookmarked & timestamp & input & output",  # traces, which have no type
            "htmlPath & timestamp & input & output",
        ),
        paths={
            "text": ("output", *_under("output", *_ANSWERED)),
            "question": (
                "input",
                *_under("input", *_ASKED, "args.0"),
                *_under("input.kwargs", *_ASKED),
            ),
            "error": ("statusMessage", "status_message"),
        },
        answers=(
            "type=GENERATION,",
            "type=SPAN,AGENT,CHAIN & parentObservationId= & parent_observation_id=",
        ),
        once_in=("traceId", "trace_id"),
        quotes_texts=True,
    ),
    Layout(
        "Phoenix",
        ("context.span_id & span_kind", "attributes.llm.output_messages"),
        columns=_NOT_IN_CONTEXT,
        paths={
            "id": ("context.span_id",),
            "text": _under("attributes", "llm.output_messages", "output.value"),
            "question": _under("attributes", "llm.input_messages", "input.value"),
            "error": ("status_message",),
        },
        answers=("span_kind=LLM,", "span_kind=CHAIN,AGENT & parent_id="),
        once_in=("context.trace_id",),
    ),
    Layout(
        "promptfoo",
        ("prompt.raw & vars", "prompt.raw & testCase", "prompt.raw & response.output"),
        paths={
            "text": ("response.output",),
            "question": (*_under("vars", *_ASKED), *_under("testCase.vars", *_ASKED), "prompt.raw"),
            "contexts": ("vars.context", "testCase.vars.context"),
        },
        rows_in=("results.results", "results"),
    ),
    Layout(
        "TREC RAG",
        ("references & topic_id & answer", "references & metadata.narrative_id & answer"),
        paths={
            "id": ("topic_id", "metadata.narrative_id"),
            "text": ("answer.text",),
            "question": ("topic", "metadata.narrative"),
            "sources": ("references",),
        },
        has_own_ids=True,
    ),
    # The rest keep the ideal answer or context beside the real one, under usual names.
    Layout(
        "DeepEval",
        DEEPEVAL_ANSWERS,
        columns={"text": ("text", *DEEPEVAL_ANSWERS), "contexts": RETRIEVED},
    ),
    Layout("RAGChecker", ("query_id & retrieved_context & id=",), columns={"id": ("query_id",)}),
    Layout(
        "ALCE",
        ("output & docs.text",),
        columns={"text": ("output",), "contexts": ("docs",), "claims": ()},
    ),
    Layout(
        "MLflow",
        tuple(
            f"{asked} & {answered} & text= & response="
            for asked in ("inputs", "question", "questions")
            for answered in ("outputs", "predictions")
        ),
        columns={
            "text": ("outputs", "predictions"),
            "contexts": ("contexts", *RETRIEVED, "context", "source_documents"),
        },
        paths={"question": ("inputs", *_under("inputs", *_ASKED), "questions")},
    ),
    Layout(
        "an API's replies",  # of which the first is a failure
        (" & ".join(["error.message", *(f"{name}=" for name in (*ANSWERS, *CHATS))]),),
        only_replies=True,
        paths={"text": ("",)},
    ),
)


def layout_of(first_row: JsonObject) -> Layout | None:
    return next((layout for layout in LAYOUTS if is_marked(first_row, layout.marks)), None)


def rows_within(whole: JsonObject) -> list[JsonObject]:
    """The rows of a known file that is one object; none for any other."""
    for layout in LAYOUTS:
        for rows in (follow(whole, path) for path in layout.rows_in):
            is_rows = isinstance(rows, list) and set(map(type, rows)) == {dict}
            if is_rows and is_marked(rows[0], layout.marks):
                return list(rows)
    return []


def is_marked(row: JsonObject, marks: Iterable[str]) -> bool:
    return any(all(_holds(row, condition) for condition in mark.split(" & ")) for mark in marks)


def _holds(row: JsonObject, condition: str) -> bool:
    path, has_values, values = condition.partition("=")
    value = look_up(row, path)
    if not has_values:
        return value is not MISSING
    return (
        "" if value is MISSING or value is None else str(value).lower()
    ) in values.lower().split(",")
