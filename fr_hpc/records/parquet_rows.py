"""Rows from Parquet and Arrow, with their dates, decimals and bytes turned into text."""

import tempfile
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa
from pyarrow import ipc, parquet

from fr_hpc.errors import InputError
from fr_hpc.records.rows import MAX_RECORD_BYTES, BadRow, NumberedRows, check_size, plain
from fr_hpc.records.streams import unpacked

_BATCH_BYTES = 2**22


def parquet_rows(path: Path, *, is_arrow: bool) -> NumberedRows:
    number = 1
    try:
        with path.open("rb") as file, tempfile.TemporaryFile() as copy:
            if is_packed := not file.peek().startswith(next(unpacked(path), b"")[:4]):
                copy.writelines(unpacked(path))  # both formats are read out of order
                copy.seek(0)
            read = _arrow_batches if is_arrow else _parquet_batches
            for batch in read(copy if is_packed else file):
                if len(set(names := batch.schema.names)) < len(names):
                    raise BadRow("two columns have the same name. Rename one.")
                may_be_large = batch.nbytes > MAX_RECORD_BYTES
                for row in map(plain, _with_readable_times(batch).to_pylist()):
                    if may_be_large:
                        check_size(path, number, len(orjson.dumps(row)), unit="row")
                    yield number, row
                    number += 1
    except BadRow as problem:
        raise problem.at(path, number, "row") from None
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        kind = "Arrow" if is_arrow else "Parquet"
        raise InputError(f"{path} can't be read as {kind} from row {number}: {error}") from None


def _parquet_batches(file: BufferedIOBase) -> Iterator[Any]:
    table = parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
    for index in range(table.num_row_groups):
        group = table.metadata.row_group(index)
        row_bytes = group.total_byte_size // max(group.num_rows, 1) + 1
        if row_bytes > MAX_RECORD_BYTES:
            raise BadRow(f"the records here are over the limit of {MAX_RECORD_BYTES >> 20} MB.")
        size = max(1, min(256, _BATCH_BYTES // row_bytes))
        yield from table.iter_batches(size, row_groups=[index], use_threads=False)


def _arrow_batches(file: BufferedIOBase) -> Iterator[Any]:
    """Hugging Face saves a stream of batches, and Feather a file with an index of them."""
    is_indexed = file.read(6) == b"ARROW1"
    file.seek(0)
    reader = ipc.open_file(file) if is_indexed else ipc.open_stream(file)
    for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_indexed else reader:
        yield from (batch.slice(start, 256) for start in range(0, batch.num_rows, 256))


def _with_readable_times(batch: Any) -> Any:
    """Python's times stop at microseconds, so Arrow spells out those in nanoseconds."""

    def readable(kind: Any) -> Any:
        if pa.types.is_struct(kind):
            return pa.struct([field.with_type(readable(field.type)) for field in kind])
        if pa.types.is_list(kind) or pa.types.is_large_list(kind):
            inner = readable(kind.value_type)
            return kind if inner == kind.value_type else pa.large_list(inner)
        return pa.string() if getattr(kind, "unit", None) == "ns" else kind

    schema = pa.schema([field.with_type(readable(field.type)) for field in batch.schema])
    return batch if schema == batch.schema else batch.cast(schema)
