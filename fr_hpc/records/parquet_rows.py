"""Rows from Parquet, with its dates, decimals and bytes turned into text."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from fr_hpc.errors import InputError
from fr_hpc.records.rows import MAX_RECORD_BYTES, BadRow, Batch, plain, too_large
from fr_hpc.records.streams import unpacked

MAGIC = b"PAR1"
_BATCH_BYTES = 2**22


def parquet_rows(path: Path) -> Iterator[Batch]:
    import pyarrow
    import pyarrow.parquet

    number = 1
    try:
        with _seekable(path) as file:
            table = pyarrow.parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            if len(set(names := table.schema_arrow.names)) < len(names):
                raise BadRow("two columns have the same name. Rename one.")
            for index in range(table.num_row_groups):
                group = table.metadata.row_group(index)
                row_bytes = group.total_byte_size // max(group.num_rows, 1) + 1
                if row_bytes > MAX_RECORD_BYTES:
                    raise too_large()
                size = max(1, min(256, _BATCH_BYTES // row_bytes))
                for batch in table.iter_batches(size, row_groups=[index], use_threads=False):
                    first, rows = number, []
                    for row in _with_readable_times(batch).to_pylist():
                        rows.append(plain(row))
                        may_be_large = batch.get_total_buffer_size() > MAX_RECORD_BYTES
                        if may_be_large and len(orjson.dumps(rows[-1])) > MAX_RECORD_BYTES:
                            raise too_large()
                        number += 1
                    yield Batch(range(first, number), rows)
    except BadRow as problem:
        raise InputError(f"{path}, row {number}: {problem}") from None
    except InputError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{path} can't be read as Parquet from row {number}: {error}") from None


@contextmanager
def _seekable(path: Path) -> Iterator[BinaryIO]:
    with path.open("rb") as file:
        if file.read(len(MAGIC)) == MAGIC:
            yield file
            return
    with tempfile.TemporaryFile() as copy:  # Parquet is read from its end
        copy.writelines(unpacked(path))
        yield copy


def _with_readable_times(batch: Any) -> Any:
    """Python's times stop at microseconds, so Arrow spells out those in nanoseconds."""
    import pyarrow as pa

    def readable(kind: Any) -> Any:
        if pa.types.is_struct(kind):
            return pa.struct([field.with_type(readable(field.type)) for field in kind])
        if pa.types.is_list(kind) or pa.types.is_large_list(kind):
            inner = readable(kind.value_type)
            return kind if inner == kind.value_type else pa.large_list(inner)
        return pa.string() if getattr(kind, "unit", None) == "ns" else kind

    schema = pa.schema([field.with_type(readable(field.type)) for field in batch.schema])
    return batch if schema == batch.schema else batch.cast(schema)
