"""Parsing of CSV files and workbooks, and CSV serialization."""

import codecs
import csv
import io
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

from colorsal._util import files

_SEPARATORS = ",;\t|"
_MAX_HEADER_LINES = 100
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # ZIP and OLE containers
_MISSING_VALUES = {
    "",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "null",
    "none",
    ".",
    "-",
    *"\N{EN DASH}\N{EM DASH}",
}
_FORMULA_PATTERN = re.compile(r"\s*[=+\-@]|[\t\r]")
_GROUPED_DIGITS_PATTERN = r"[+-]?[1-9]\d{0,2}(%s\d{3})+"


class Columns(NamedTuple):
    """Maps each column to a regex for its normalized header name, with or without a unit."""

    required: Mapping[str, str]
    optional: Mapping[str, str] = {}
    repeatable: Sequence[str] = ()  # may match several columns, see `Table.candidates`
    auxiliary: Mapping[str, str] = {}  # optional, and treated as absent if ambiguous


class MissingHeaderError(ValueError):
    """No row names the required columns."""

    is_partial_match = False  # a row lacks only one of them


class Table:
    """The requested columns of a workbook, or of a CSV file in any common dialect.

    The header is the first row that names all required columns of one of the `layouts`, in any
    letter case and with any common separator. `layout` is the layout that matched.
    """

    def __init__(self, path: Path, *layouts: Columns, hint: str = "") -> None:
        self.path = path
        self.lines: list[int] = []
        self._cells: dict[int, list[str]] = {}
        if is_workbook(path):
            self._read_table(self._select_sheet(layouts, hint), layouts, hint)
        else:
            with open_text(path) as text:
                self._read_table(text, layouts, hint)

    def __contains__(self, column: str) -> bool:
        return column in self._column_indices and column not in self._ambiguous_columns

    def get_column(self, column: str) -> list[str]:
        return self._cells[self._column_indices[column][0]]

    def get_matching_columns(self, column: str) -> dict[str, list[str]]:
        """Return the cells of every matching column, by header name."""
        indices = self._column_indices.get(column, ())
        return {self._header[index]: self._cells[index] for index in indices}

    def parse_numbers(self, *columns: str) -> list[list[float]]:
        """Parse `columns` with a shared locale for separators. Missing values are NaN."""
        decimal_separator = self._detect_decimal_separator(columns)
        return [
            [
                self._parse_number(cell, decimal_separator, column, row)
                for row, cell in enumerate(self.get_column(column))
            ]
            for column in columns
        ]

    def select_rows(self, rows: Sequence[int]) -> None:
        """Discard all other rows."""
        self.lines = [self.lines[row] for row in rows]
        self._cells = {index: [cells[row] for row in rows] for index, cells in self._cells.items()}

    def create_row_error(self, row: int, cause: str) -> ValueError:
        return create_line_error(self.path, self.lines[row], cause)

    def _select_sheet(self, layouts: Sequence[Columns], hint: str) -> Iterator[str]:
        """Return the lines of the only worksheet that has a header."""
        sheets, errors = {}, []
        for name, lines in _convert_sheets_to_csv(self.path):
            leading_lines = list(islice(lines, _MAX_HEADER_LINES))
            try:
                self._find_header(leading_lines, layouts, hint)
                sheets[name] = chain(leading_lines, lines)
            except MissingHeaderError as error:
                errors.append(error)
        if len(sheets) > 1:
            raise ValueError(
                f"{self.path}: ambiguous worksheet ({', '.join(sheets)}):"
                " save each required worksheet as a separate file"
            )
        if errors and not sheets:
            raise max(errors, key=lambda error: error.is_partial_match)
        return next(iter(sheets.values()), iter(()))

    def _read_table(self, text: Iterator[str], layouts: Sequence[Columns], hint: str) -> None:
        leading_lines = list(islice(text, _MAX_HEADER_LINES))
        start = self._find_header(leading_lines, layouts, hint)
        strict_patterns = {**self.layout.required, **self.layout.optional}
        self._column_indices = {
            column: indices
            for column, pattern in {**self.layout.auxiliary, **strict_patterns}.items()
            if (indices := _find_column_indices(self._header, column, pattern))
        }
        self._cells = {index: [] for index in chain(*self._column_indices.values())}
        min_cell_count = 1 + max(
            chain(*(self._column_indices.get(column, ()) for column in strict_patterns))
        )
        header_names = {index: normalize_column_name(self._header[index]) for index in self._cells}
        for line_number, row in self._iterate_rows(chain(leading_lines[start:], text), start + 1):
            is_repeated_header = all(
                normalize_column_name(row[index]) == name
                for index, name in header_names.items()
                if index < len(row)
            )
            if not is_repeated_header and "".join(row).strip():
                self._add_row(row, line_number, min_cell_count)
        self._ambiguous_columns = set()
        for column, indices in self._column_indices.items():
            if column in self.layout.repeatable or all(
                self._cells[index] == self._cells[indices[0]] for index in indices[1:]
            ):
                continue
            if column in strict_patterns:
                names = " and ".join(self._header[index] for index in indices)
                raise ValueError(
                    f"{self.path}: ambiguous {column} column ({names}): rename the unused column"
                )
            self._ambiguous_columns.add(column)

    def _find_header(self, lines: list[str], layouts: Sequence[Columns], hint: str) -> int:
        """Return the 1-based line number of the header."""
        missing_columns: list[str] = list(layouts[-1].required)
        for line_number, line in enumerate(lines, 1):
            for self._separator in _SEPARATORS:
                self._header = [
                    cell.strip() for cell in next(self._parse_lines([line[:100_000]]), [])
                ]
                for self.layout in layouts:
                    required = self.layout.required.items()
                    unmatched_columns = [
                        column
                        for column, pattern in required
                        if not _find_column_indices(self._header, "", pattern)
                    ]
                    if not unmatched_columns:
                        return line_number
                    if len(unmatched_columns) == 1:
                        missing_columns = unmatched_columns
        columns = f"the column{'s' * (len(missing_columns) > 1)} {', '.join(missing_columns)}"
        error = MissingHeaderError(f"{self.path}: found no header with {columns}{hint}")
        error.is_partial_match = len(missing_columns) == 1
        raise error

    def _parse_lines(self, lines: Iterable[str], strict: bool = False) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=strict)

    def _iterate_rows(
        self, lines: Iterable[str], line_number: int
    ) -> Iterator[tuple[int, list[str]]]:
        """Yield each row with its starting line index, 1-based."""
        row_lines: list[str] = []

        def record_lines() -> Iterator[str]:
            for line in lines:
                row_lines.append(line)
                yield line

        try:
            for row in self._parse_lines(record_lines()):
                if len(row_lines) > 1:  # a multiline cell, or an unterminated quote
                    list(self._parse_lines(row_lines, strict=True))
                    cell_counts = [line.count(self._separator) + 1 for line in row_lines]
                    if cell_counts[0] >= len(self._header) in cell_counts[1:]:
                        raise csv.Error
                yield line_number, row
                line_number += len(row_lines)
                row_lines.clear()
        except csv.Error as error:
            cause = 'unterminated quote (")' if len(row_lines) > 1 else str(error)
            raise create_line_error(self.path, line_number, cause) from None

    def _add_row(self, row: list[str], line_number: int, min_cell_count: int) -> None:
        column_count = len(self._header)
        if "".join(row[column_count:]).strip() or len(row) < min_cell_count:
            cause = f"expected {column_count} cells, got {len(row)}"
            raise create_line_error(self.path, line_number, cause)
        self.lines.append(line_number)
        row += [""] * (column_count - len(row))
        for index, cells in self._cells.items():
            cell = row[index].replace("\N{NO-BREAK SPACE}", " ").strip()
            cells.append(sys.intern(cell))  # tracker exports repeat most values

    def _detect_decimal_separator(self, columns: Sequence[str]) -> str:
        ambiguous_cells, has_integer = [], False
        for row, cell in chain(*(enumerate(self.get_column(column)) for column in columns)):
            if not re.search(r"\d[.,]\d", cell):
                has_integer |= cell[-1:].isdigit()
            elif not re.fullmatch(_GROUPED_DIGITS_PATTERN % "[.,]", cell) or {",", "."} <= set(
                cell
            ):
                return max(".,", key=cell.rfind)
            else:
                ambiguous_cells.append((row, cell))
        # A locale that groups digits with dots has decimal commas, so its delimiter differs.
        dots_may_group = self._separator != "," and (
            has_integer or all(re.fullmatch(r"\D?\d\.\d+", cell) for _, cell in ambiguous_cells)
        )
        for row, cell in ambiguous_cells:
            if "," in cell or dots_may_group:
                separator = "comma" if "," in cell else "point"
                raise self.create_row_error(
                    row,
                    f"the {separator} in {cell} is ambiguous (decimal or thousands separator):"
                    " save the numbers without digit grouping, or with two decimal places",
                )
        return "."

    def _parse_number(self, cell: str, decimal_separator: str, column: str, row: int) -> float:
        if cell.isdecimal() or (decimal_separator == "." and cell.replace(".", "", 1).isdecimal()):
            return float(cell)  # the fast path
        if cell.casefold() in _MISSING_VALUES:
            return math.nan
        integer_part, separator, fraction = cell.replace("\N{MINUS SIGN}", "-").partition(
            decimal_separator
        )
        if re.fullmatch(_GROUPED_DIGITS_PATTERN % r"[.,\s']", integer_part):
            integer_part = re.sub(r"[.,\s']", "", integer_part)
        normalized = f"{integer_part}.{fraction}" if separator else integer_part
        if "." in integer_part or not re.fullmatch(
            r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", normalized
        ):
            raise self.create_row_error(row, f"{column} must be a number, got {cell!r}")
        return float(normalized)


def create_line_error(path: Path, line_number: int, cause: str) -> ValueError:
    return ValueError(f"{path}, line {line_number}: {cause}")


@contextmanager
def open_text(path: Path, errors: str = "strict") -> Iterator[TextIO]:
    """Open a file in UTF-8, or in UTF-16 with a byte order mark."""
    with path.open("rb") as file:
        is_utf16 = file.peek().startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        try:
            with io.TextIOWrapper(file, "utf-16" if is_utf16 else "utf-8-sig", errors) as text:
                yield text
        except UnicodeError:
            raise ValueError(f"{path}: not UTF-8 text: save it as CSV UTF-8") from None


def is_workbook(path: Path) -> bool:
    """Check the content, since EyeLink Data Viewer writes text files with the extension .xls."""
    if not files.is_regular_file(path):  # reading would consume a pipe
        return False
    with path.open("rb") as file:
        return file.read(4) in _WORKBOOK_SIGNATURES


def _convert_sheets_to_csv(path: Path) -> list[tuple[str, Iterator[str]]]:
    """Return the name of each worksheet, and one line of CSV for each of its rows."""
    from python_calamine import CalamineError, CalamineWorkbook

    def format_cell(value: object) -> str:
        text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
        return '"{}"'.format(re.sub(r"[\r\n]+", " ", text).replace('"', '""'))

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheets = {
                name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
                for name in workbook.sheet_names
            }
    except CalamineError as error:
        raise ValueError(f"{path}: corrupt or unsupported workbook: {error}") from None
    return [
        (name, (",".join(map(format_cell, row)) + "\n" for row in rows))
        for name, rows in sheets.items()
    ]


@lru_cache(maxsize=4096)
def normalize_column_name(name: str) -> str:
    """Casefold `name` and remove punctuation."""
    return re.sub(r"[\W_]", "", name).casefold()


def _find_column_indices(header: list[str], column: str, pattern: str) -> list[int]:
    """Prefer a match of the full name to one that ignores a bracketed unit."""
    full_names = [normalize_column_name(name) for name in header]
    names_without_units = [
        normalize_column_name(re.sub(r"\(.*\)|\[.*\]", "", name)) for name in header
    ]
    for names in (full_names, names_without_units):
        if indices := [index for index, name in enumerate(names) if re.fullmatch(pattern, name)]:
            return [
                index for index in indices if names[index] == normalize_column_name(column)
            ] or indices
    return []


def unescape_cell(cell: str) -> str:
    """Remove the apostrophe that `encode_csv` puts before a formula character."""
    return cell[1:] if cell.startswith("'") and _FORMULA_PATTERN.match(cell, 1) else cell


def encode_csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> bytes:
    """Escape cells that a spreadsheet would evaluate as formulas with a leading apostrophe."""
    return b"".join(map(_encode_row, chain([header], rows)))


@contextmanager
def open_csv_writer(
    path: Path, header: Sequence[str]
) -> Iterator[Callable[[Iterable[object]], object]]:
    """Yield a function that writes one row, escaped as in `encode_csv`."""
    with files.open_atomic_writer(path) as file:
        file.write(_encode_row(header))
        yield lambda row: file.write(_encode_row(row))


def _encode_row(row: Iterable[object]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(
        f"'{cell}" if isinstance(cell, str) and _FORMULA_PATTERN.match(cell) else cell
        for cell in row
    )
    return text.getvalue().encode("utf-8", "backslashreplace")
