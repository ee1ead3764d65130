"""Tables as people save them: CSV, TSV, Excel, JSON or JSON Lines. Every cell is text, so "None" and "007" stay so."""

import csv
import datetime
import io
import json
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from livlr.extractors.errors import LivlrError
from livlr.pipeline import limits
from livlr.pipeline.reading import check_file, read_text, tidy

SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".txt")
HEADER_ROWS = 30
"""How far down the header may be, under a title and notes."""

Row = dict[str, str]
Rows = Iterator[tuple[int, Row]]


def find_table(folder: Path, stem: str) -> Path | None:
    found = sorted(path for path in folder.iterdir() if path.stem.lower() == stem and path.suffix.lower() in SUFFIXES)
    if len(found) > 1:
        raise LivlrError(
            f"{folder} holds both {found[0].name} and {found[1].name}. Keep one, or name the one you mean."
        )
    return found[0] if found else None


def read_table(path: Path, required: Sequence[str], problems: list[str]) -> Rows:
    """Each row's number, as its editor shows it, and its cells that are not empty, by normalised column name."""
    if path.suffix.lower() not in SUFFIXES:
        raise LivlrError(f"{path} is not a table. Save it as one of {', '.join(SUFFIXES)}.")
    if path.suffix.lower() in (".json", ".jsonl"):
        return _json_rows(path, required, problems)
    readings = _sheets(path) if path.suffix.lower() == ".xlsx" else _delimited(path)
    nearest: list[str] = []
    for rows in readings:
        for _, cells in islice(rows, HEADER_ROWS):
            header = [_column(cell) for cell in cells]
            if set(required) <= set(header):
                return _under_header(path, cells, rows, problems)
            nearest = max(nearest, header, key=lambda names: (len(set(required) & set(names)), len(names)))
    raise _missing_columns(path, required, nearest)


def _column(name: str) -> str:
    """ "Choice 1", "choice-1" and "choice1" are all choice_1."""
    return re.sub(r"^choice_?0*(\d+)$", r"choice_\1", re.sub(r"[\W_]+", "_", tidy(name).casefold()).strip("_"))


def _missing_columns(path: Path, required: Sequence[str], found: Iterable[str]) -> LivlrError:
    found = [name[:30] for name in found if name]
    missing = " or ".join(f'"{name}"' for name in required if name not in found)
    return LivlrError(f"{path} has no column {missing}. Its columns seem to be: {', '.join(found[:12]) or 'none'}.")


def _under_header(path: Path, titles: list[str], rows: Iterator[tuple[int, list[str]]], problems: list[str]) -> Rows:
    header = [_column(title) for title in titles]
    repeated = {name: tidy(title) for name, title in zip(header, titles, strict=True) if name}
    while not header[-1]:
        header.pop()
    has_twins = len(set(header)) < len(header)
    for number, cells in rows:
        named = [(name, text) for name, cell in zip(header, cells, strict=False) if name and (text := tidy(cell))]
        row = dict(named)
        if "".join(cells[len(header) :]).strip():
            problems.append(
                f"{path}, row {number}: it has more cells than the header. "
                "Put quotes around text that holds the separator."
            )
        elif has_twins and (clash := next((name for name, text in named if row[name] != text), None)):
            problems.append(f'{path}, row {number}: the two columns named "{clash}" differ. Remove one.')
        elif row and row != repeated:
            yield number, row


def _delimited(path: Path) -> Iterator[Iterator[tuple[int, list[str]]]]:
    """The file as each separator would have it. The right one is that under which the header appears."""
    text = read_text(path, limits.TABLE_BYTES)
    csv.field_size_limit(limits.TABLE_BYTES - 1)

    def rows(separator: str) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
        lines, first = None, 1
        while True:
            try:
                yield first, next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                if reader.line_num > first or "end of data" in str(error):
                    raise LivlrError(
                        f"{path}, row {first}: a quotation mark opens a cell and never closes it."
                    ) from error
                # A typed cell that merely begins with a quotation, such as: "Hello" is said by whom?
                lines = lines or text.split("\n")
                yield first, [_unquoted(cell) for cell in lines[first - 1].split(separator)]
            first = reader.line_num + 1

    head = text[:100_000].split("\n")[:HEADER_ROWS]
    return map(rows, sorted(",\t;|", key=lambda separator: -sum(separator in line for line in head)))


def _unquoted(cell: str) -> str:
    return match[1] if (match := re.fullmatch(r'\s*"([^"]*)"\s*', cell)) else cell


def _sheets(path: Path) -> Iterator[Iterator[tuple[int, list[str]]]]:
    import openpyxl

    check_file(path, limits.TABLE_BYTES)
    try:
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise LivlrError(f"{path} does not open as an Excel workbook ({error}). Save it again, or as CSV.") from error
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs record a wrong extent
        yield ((number, [_shown(cell) for cell in row]) for number, row in enumerate(sheet.iter_rows(), 1))


def _shown(cell: Any) -> str:
    """A cell as it was typed. Excel makes a number of 007, and a time of day of 1:30."""
    value = cell.value
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds(), 3), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}" + (
            f":{seconds:02g}" if "s" in cell.number_format.lower() else ""
        )
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, int | float) and not isinstance(value, bool):
        if "%" in cell.number_format:
            return f"{value * 100:.15g}%"
        return f"{value:.15g}".zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
    return _text(value)


def _text(value: Any) -> str:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def load_json(path: Path) -> Any:
    return _parse_json(read_text(path, limits.TABLE_BYTES), path)


def _parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return json.loads(text, parse_int=str, parse_float=str, parse_constant=lambda _: None)
    except json.JSONDecodeError as error:
        raise LivlrError(
            f"{path}, line {first_line + error.lineno - 1}: this is not valid JSON ({error.msg})."
        ) from error


def _json_rows(path: Path, required: Sequence[str], problems: list[str]) -> Rows:
    text = read_text(path, limits.TABLE_BYTES)
    records: Iterable[tuple[int, Any]]
    if re.match(r"\s*\{.*\}\s*\n\s*\{", text) or (path.suffix.lower() == ".jsonl" and not re.match(r"\s*\[", text)):
        records = ((n, _parse_json(line, path, n)) for n, line in enumerate(text.split("\n"), 1) if line.strip())
    else:
        whole = _parse_json(text, path)
        lists = [value for value in (whole.values() if isinstance(whole, dict) else [whole]) if isinstance(value, list)]
        if len(lists) != 1:
            raise LivlrError(f"{path} should hold one list of objects, each with {' and '.join(required)}.")
        records = enumerate(lists[0], 1)
    columns: dict[str, str] = {}
    for number, record in records:
        if not isinstance(record, dict):
            problems.append(f"{path}, row {number}: it is not an object with {' and '.join(required)}.")
            continue
        row = {columns.get(name) or columns.setdefault(name, _column(name)): value for name, value in record.items()}
        if isinstance(choices := row.pop("choices", None), list):
            row |= {f"choice_{index}": choice for index, choice in enumerate(choices, 1)}
        if nested := [
            name for name in ("question", "answer", "video", "text") if isinstance(row.get(name), list | dict)
        ]:
            problems.append(f'{path}, row {number}: "{nested[0]}" should be one text, not several.')
        elif cells := {name: cell for name, value in row.items() if (cell := tidy(_text(value)))}:
            yield number, cells
    if not set(required) <= set(columns.values()):
        raise _missing_columns(path, required, columns.values())
