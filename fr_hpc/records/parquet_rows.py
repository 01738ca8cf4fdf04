"""Rows from Parquet, with its dates, decimals and bytes turned into text."""

import tempfile
from pathlib import Path
from typing import Any

import orjson

from fr_hpc.errors import InputError
from fr_hpc.records.rows import MAX_RECORD_BYTES, BadRow, Rows, check_size, plain
from fr_hpc.records.streams import unpacked

MAGIC = b"PAR1"
_BATCH_BYTES = 2**22


def parquet_rows(path: Path) -> Rows:
    import pyarrow.parquet

    number = 1
    try:
        with path.open("rb") as file, tempfile.TemporaryFile() as copy:
            if is_packed := file.read(len(MAGIC)) != MAGIC:  # Parquet is read from its end
                copy.writelines(unpacked(path))
            table = pyarrow.parquet.ParquetFile(
                copy if is_packed else file, buffer_size=2**20, pre_buffer=False
            )
            if len(set(names := table.schema_arrow.names)) < len(names):
                raise BadRow("two columns have the same name. Rename one.")
            for index in range(table.num_row_groups):
                group = table.metadata.row_group(index)
                row_bytes = group.total_byte_size // max(group.num_rows, 1) + 1
                check_size(path, number, row_bytes, unit="row")
                size = max(1, min(256, _BATCH_BYTES // row_bytes))
                for batch in table.iter_batches(size, row_groups=[index], use_threads=False):
                    may_be_large = batch.get_total_buffer_size() > MAX_RECORD_BYTES
                    for row in map(plain, _with_readable_times(batch).to_pylist()):
                        if may_be_large:
                            check_size(path, number, len(orjson.dumps(row)), unit="row")
                        yield number, row
                        number += 1
    except BadRow as problem:
        raise problem.at(path, number, "row") from None
    except InputError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{path} can't be read as Parquet from row {number}: {error}") from None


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
