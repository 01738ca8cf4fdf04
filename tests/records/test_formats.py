"""However a file was saved, it gives the same records or a message that names the cause."""

import csv
import datetime
import decimal
import gzip
import io
import json
import lzma

import orjson
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from fr_hpc.errors import InputError, SettingsError
from fr_hpc.records import json_rows, read_records, streams

RECORDS = [
    {"id": "007", "text": 'The café’s tower is "red";\nit is tall.', "sources": ["d1", "d2"]},
    {"id": "7", "text": "Zoë built it, in Malmö.", "sources": ["d2"]},
    {"id": "x", "text": "", "sources": []},
]
JSONL = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
BY_COLUMN = {name: [record[name] for record in RECORDS] for name in RECORDS[0]}


def table(records=RECORDS, spell=json.dumps, **dialect):
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", **dialect)
    writer.writerow(records[0])
    writer.writerows([spell(v) if isinstance(v, list) else v for v in r.values()] for r in records)
    return text.getvalue()


def parquet(columns):
    pq.write_table(pa.table(columns), content := io.BytesIO())
    return content.getvalue()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs [new]")

    def read(name, content, **options):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(read_records([folder / name], **options))

    return read


SAVED = {
    "plain.jsonl": JSONL,
    "CAPITALS.JSONL": JSONL.rstrip(),
    "blank-lines.jsonl": JSONL.replace("}\n", "}\n  \n\n"),
    "windows.jsonl": JSONL.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell.jsonl": JSONL.replace("\n", "\r\n").encode("utf-16"),
    "fenced.jsonl": f"```json\n// exported\n{JSONL}```\n",
    "really-a-list.jsonl": json.dumps(RECORDS),
    "indented.jsonl": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "no-suffix": JSONL,
    "packed.jsonl.gz": gzip.compress(JSONL.encode()),
    "unpacked.jsonl.gz": JSONL,
    "frames.jsonl.zst": b"".join(zstandard.compress(s.encode()) for s in JSONL.splitlines(True)),
    "packed.jsonl.xz": lzma.compress(JSONL.encode()),
    "pzstd.jsonl.zst": b"\x50\x2a\x4d\x18\0\0\0\0" + zstandard.compress(JSONL.encode()),
    "utf-32.jsonl": JSONL.encode("utf-32"),
    "edited.json": '```json\n[ // {"id": 0}\n' + JSONL.replace("}\n", "}, // ok\n") + "]\n```\n",
    "list.json": json.dumps(RECORDS, indent=1),
    "really-lines.json": JSONL,
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "columns.json": json.dumps(BY_COLUMN),
    "pandas.json": json.dumps({name: dict(enumerate(v)) for name, v in BY_COLUMN.items()}),
    "split.json": json.dumps({"columns": [*BY_COLUMN], "data": [[*r.values()] for r in RECORDS]}),
    "by-id.json": json.dumps({r["id"]: {k: r[k] for k in ("text", "sources")} for r in RECORDS}),
    "plain.csv": table(),
    "plain.tsv": table(delimiter="\t"),
    "semicolons.csv": table(delimiter=";"),
    "bars.csv": table(delimiter="|", quoting=csv.QUOTE_ALL),
    "told.csv": "sep=;\n" + table(delimiter=";"),
    "titled.csv": "Answers, spring,,\n,,\nExported by,me\n\n" + table() + ",,\n,,\n",
    "group-names.csv": "Record,Output,Evidence\n" + table(),
    "fenced.csv": f"```csv\n{table()}```\n",
    "totals.csv": table() + "Total,,\n",
    "header.csv": table().replace("id,text,sources", " ID , Response,SOURCES,", 1),
    "old-mac.csv": table().replace("\n", "\r"),
    "excel.csv": table(delimiter=";").replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode.txt": table(delimiter="\t").encode("utf-16-le"),
    "python-lists.csv": table(spell=repr),
    "numpy-lists.csv": table(spell=lambda items: repr(items).replace(",", "")),
    "typed-lists.csv": table(spell=lambda items: "; ".join(items) or "[]"),
    "packed.csv.zst": zstandard.compress(table().encode()),
    "plain.parquet": parquet(BY_COLUMN),
    "packed.parquet.gz": gzip.compress(parquet(BY_COLUMN)),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_records(read, name):
    assert read(name, SAVED[name]) == RECORDS


REFUSED = {
    "broken.jsonl": (JSONL + '\n{"id": 4, "text": "cut', "line 5: not valid JSON"),
    "scalar.jsonl": (JSONL + "42\n", "line 4: expected an object"),
    "broken.json": ('[\n{"text": "a"},\n{"text": "b",\n"x": one}]', "line 4: not valid JSON"),
    "twice.json": ('{"a": {"text": "x"},\n"a": {"text": "y"}}', "duplicate id .*'a'"),
    "cut.eval": (b"PK\x03\x04", "a log of Inspect's"),
    "cut.json": ('[{"text": "a"},\n', "cut short"),
    "empty.jsonl": ("", "no records"),
    "header-only.csv": ("id,text\n", "no records"),
    "comma.csv": ("id,text\n1,fine\n2,one, two\n3,fine\n", "line 3: 3 cells under 2"),
    "quote.csv": ('id,text\n1,"two\nlines"\n2,"open\n3,fine\n', "line 4: a quote is never closed"),
    "twice.csv": ("id,text,text\n1,a,b\n", "2 columns are named 'text'"),
    "mixed.jsonl": (
        JSONL.encode() + b"\n" * 2**18 + '{"id": 4, "text": "é"}'.encode("cp1252"),
        f"line {2**18 + 4}: not UTF-8",
    ),
    "mixed.json": (
        b"[" + b"\n" * 2**18 + b'{"text": "\xe9"}]',
        f"^[^,]*, line {2**18 + 1}: not UTF",
    ),
    "cut.jsonl.gz": (gzip.compress(JSONL.encode())[:-9], "cut short"),
    "cut.jsonl.zst": (zstandard.compress(JSONL.encode())[:-9], "cut short"),
    "cut.parquet": (parquet(BY_COLUMN)[:-9], "can't be read as Parquet"),
    "book.xlsx": (b"PK\x03\x04", "Save it as CSV"),
    "deep.jsonl": ('{"text": "", "x": ' + "[" * 100 + "]" * 100 + "}", "line 1: .* 100 levels"),
    "deeper.json": ('[{"text": "", "x": ' + "[" * 2000 + "]" * 2000 + "}]", "100 levels"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_is_named_with_its_cause(read, name):
    content, message = REFUSED[name]
    with pytest.raises(InputError, match=message) as error:
        read(name, content)
    assert name in str(error.value)


@pytest.mark.parametrize(
    ("name", "start", "filling"),
    [
        ("a.jsonl", b'{"text": "', b"a"),
        ("a.json", b'[{"text": "', b"a"),
        ("a.csv", b'text\n"', b"a" * 1023 + b"\n"),
        ("a.jsonl", b"", b" " * 1023 + b"\n"),
    ],
    ids=["jsonl", "json", "csv", "blank"],
)
def test_a_huge_compressed_record_is_refused_without_unpacking_it_all(read, name, start, filling):
    gigabytes = zstandard.compress(filling * (2**24 // len(filling))) * 2000
    with pytest.raises(InputError, match="limit of 32 MB"):
        read(f"{name}.zst", zstandard.compress(start) + gigabytes)


def test_a_huge_record_in_parquet_is_refused(read):
    with pytest.raises(InputError, match=r"row 2: .*limit of 32 MB"):
        read("a.parquet", parquet({"text": ["a", "a" * 2**25 + "a", "b"]}))


def test_long_and_deep_records_below_the_limits_are_read(read):
    record = {"id": "1", "text": "word " * 200_000 + "end"}
    assert read("a.csv", table([record])) == read("a.json", json.dumps([record])) == [record]
    record["x"] = json.loads("[" * 99 + "]" * 99)
    assert read("a.jsonl", json.dumps(record)) == [record]


def test_an_object_around_the_records_may_be_larger_than_a_record(read, monkeypatch):
    monkeypatch.setattr(json_rows, "MAX_RECORD_BYTES", 100)
    assert read("a.json", json.dumps({"results": RECORDS})) == RECORDS


def test_values_that_json_cannot_hold_keep_their_meaning(read):
    line = (
        '{"id": 123456789012345678901234, "text": "cut \\ud83d", "x": [NaN, -9223372036854775809]}'
    )
    expected = [
        {
            "id": "123456789012345678901234",
            "text": "cut \ufffd",
            "x": [None, "-9223372036854775809"],
        }
    ]
    assert read("a.jsonl", line) == read("a.json", f"[{line}]") == expected
    assert read("a.jsonl", f'{{"id": {10**20 + 1}, "text": ""}}')[0]["id"] == str(10**20 + 1)

    columns = {
        "text": pa.array([None], pa.string()),
        "day": [datetime.date(2024, 1, 31)],
        "at": pa.array([[{"t": 1}]], pa.list_(pa.struct([("t", pa.timestamp("ns"))]))),
        "price": [decimal.Decimal("1.10")],
        "raw": [[b"caf\xc3\xa9", b"\xff"]],
        "loss": [float("inf")],
    }
    [record] = read("a.parquet", parquet(columns))
    assert orjson.loads(orjson.dumps(record)) == {
        "id": 1,
        "text": "",
        "day": "2024-01-31",
        "at": [{"t": "1970-01-01 00:00:00.000000001"}],
        "price": "1.10",
        "raw": ["café", "/w=="],
        "loss": None,
    }


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "5 µg at 20°C"),
        ("mac_roman", "A café in Zürich"),
        ("cp1250", "Gdańsk leży nad morzem."),
        ("shift_jis", "塔は赤いです"),
    ],
)
def test_another_encoding_is_refused_with_its_line_until_it_is_named(read, encoding, text):
    content = f"text\n{'The tower is open on Mondays.' * 200}\n" + "Yes.\n" * 30_000 + text
    with pytest.raises(InputError, match=r"a.csv, line 30003: not UTF-8, .*--encoding cp1252"):
        read("a.csv", content.encode(encoding))
    assert read("a.csv", content.encode(encoding), encoding=encoding)[-1]["text"] == text


def test_one_damaged_byte_is_shown(read):
    with pytest.raises(InputError, match=r"line 3: not UTF-8, near '2,It\?s open.'"):
        read("a.csv", "id,text\n1,A café.\n".encode() + b"2,It\x92s open.\n3,No.\n")


def test_the_setting_names_the_encoding_of_files_that_are_not_unicode(read):
    text = "text\nIt is in Plzeň.\n"
    for saved, named in [("cp1250",) * 2, ("cp852",) * 2, ("utf-8", "cp1250"), ("utf-16", "ascii")]:
        [record] = read("a.csv", text.encode(saved), encoding=named)
        assert record["text"] == "It is in Plzeň."
    with pytest.raises(InputError, match="line 2: not UTF-8"):
        read("a.csv", text.encode("cp1250"), encoding="utf-8")
    with pytest.raises(SettingsError, match="'polish' is unknown"):
        read("a.csv", text, encoding="polish")


@pytest.mark.parametrize("last", ["Total: 42", "```"])
def test_no_data_row_is_dropped(read, last):
    notes, texts = [], ["```python is a fence", "Total", last]
    records = read("a.csv", "\n".join(["text", *texts]), note=notes.append)
    assert [record["text"] for record in records] == texts
    assert ("line 4: 'Total: 42' is read as a record" in str(notes)) == (last != "```")


def test_a_record_in_a_json_list_is_named_by_its_first_line(read):
    with pytest.raises(InputError, match=r"line 6: duplicate id 1, first seen at .*line 2"):
        read("a.json", json.dumps([{"id": 1, "text": "}"}] * 2, indent=1))


def test_tsv_without_quoting_keeps_its_quotes(read):
    texts = ['"Red" is its colour.', '"Opened', "plain", 'It is 12"', '"Never closed', "end"]
    assert [record["text"] for record in read("a.tsv", "\n".join(["text", *texts]))] == texts
    content = "id\ttext\n" + "".join(f"{n}\t{text}\n" for n, text in enumerate(texts))
    assert [record["text"] for record in read("a.tsv", content)] == texts


def test_quotes_in_tsv_hold_a_cell_together_only_where_they_are_meant_to(read):
    assert read("a.tsv", 'text\tsize\n"It is\t12"\n')[0]["size"] == '12"'
    like_rows = ("Here:\nPlan\tPrice\nPro\t5", "Steps:\n1.\tOpen", 'Say "hi":\n2\tHi')
    for text in ("Two\nlines", "def f():\n\treturn 1", "a\tb\tc\n1\t2\t3", "One\ttab", *like_rows):
        for record in ({"id": "1", "text": text}, {"id": "1", "text": text, "n": "2"}):
            assert read("a.tsv", table([record], delimiter="\t")) == [record]


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("text\nOne; two.\nThree; four.\n", {"id": 1, "text": "One; two."}),
        ("Survey\n\nn;kind;size\n1;answer;2\n", {"id": 1, "n": "1", "kind": "answer", "size": "2"}),
        ("n,kind\n1,big\n2,answer\n", {"id": 1, "n": "1", "kind": "big"}),
        (",text\n0,answer\n1,b\n", {"id": 1, "column_1": "0", "text": "answer"}),
        ("Answer\nid,text\na,b\nc,d\n", {"id": "a", "text": "b"}),
    ],
)
def test_data_is_not_taken_for_the_header(read, content, first):
    assert read("a.csv", content, need_text=False)[0] == first


@given(
    texts=st.lists(st.text(st.sampled_from('aé𝄞\u2028 \t\n",;\\{]')), min_size=1, max_size=6),
    piece_bytes=st.integers(20, 60),
    encoding=st.sampled_from(["utf-8", "utf-16"]),
)
def test_the_borders_of_pieces_change_nothing(read, texts, piece_bytes, encoding):
    records = [{"id": f"r{n}", "text": text.strip(" ")} for n, text in enumerate(texts)]
    saved = {
        "a.jsonl": "\n".join(json.dumps(record, ensure_ascii=False) for record in records),
        "a.json": json.dumps(records, indent=1),
        "a.csv": table(records),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "PIECE_BYTES", piece_bytes)
        for name, text in saved.items():
            assert read(name, text.replace("\n", "\r\n").encode(encoding)) == records
