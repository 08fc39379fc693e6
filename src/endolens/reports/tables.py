"""Tables of results, as text, Markdown, LaTeX and CSV. In each, a user's text stays text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from endolens.core.files import write_text
from endolens.core.tables import write_csv
from endolens.evaluation.results import Estimate

Cell = str | int | float | Estimate | None

_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[]*"}  # after a row's end, these would be its options
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()

    @property
    def text_rows(self) -> list[list[str]]:
        return [list(map(cell_text, row)) for row in self.rows]

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds figures."""
        return [
            any(isinstance(row[column], int | float | Estimate) for row in self.rows)
            for column in range(len(self.header))
        ]

    def pieces(self, width: int, keys: int = 1) -> Iterator["Table"]:
        """The table cut into pieces that fit a terminal. Each repeats the first `keys` columns."""
        sizes = [
            max(map(len, cells)) + 3 for cells in zip(self.header, *self.text_rows, strict=True)
        ]
        groups = [list(range(keys))]
        for column in range(keys, len(sizes)):
            if len(groups[-1]) > keys and sum(sizes[i] for i in (*groups[-1], column)) >= width:
                groups.append(list(range(keys)))
            groups[-1].append(column)
        for group in groups:
            header, *rows = ([row[i] for i in group] for row in (self.header, *self.rows))
            yield Table(self.title if group is groups[0] else "", list(map(str, header)), rows)


def leak_notes(leak_override: str | None, model: str = "The model") -> tuple[str, ...]:
    """The stamp that every table of a model carries if its training went ahead despite leaks."""
    if leak_override is None:
        return ()
    return (f"{model} was trained with a leak between its splits. Override: {leak_override}",)


def cell_text(cell: Cell) -> str:
    if isinstance(cell, Estimate):
        return cell.text(1 if abs(cell.value or 0) >= 10 else 3)
    if isinstance(cell, float):
        return f"{cell:.1e}" if 0 < abs(cell) < 0.001 else f"{cell:.3f}"
    if isinstance(cell, int):
        return f"{cell:,}"
    return "undefined" if cell is None else " ".join(cell.split())


def to_markdown(table: Table) -> str:
    def plain(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", cell_text(text))

    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(map(plain, cells)) + " |"

    rule = "|" + "".join("---:|" if numeric else "---|" for numeric in table.numeric)
    grid = "\n".join([line(table.header), rule, *map(line, table.text_rows)])
    return "\n\n".join([f"**{plain(table.title)}**", grid, *map(plain, table.notes)]) + "\n"


def to_latex(table: Table) -> str:
    """A `table` environment, which shrinks to fit the page. It needs booktabs and graphicx."""

    def plain(text: str) -> str:
        return cell_text(text).translate(_LATEX)

    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(plain, cells)) + r" \\"

    caption = " ".join([f"{table.title}.", *table.notes])
    layout = "".join("r" if numeric else "l" for numeric in table.numeric)
    lines = [
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{plain(caption)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{layout}}}",
        r"\toprule",
        line(table.header),
        r"\midrule",
        *map(line, table.text_rows),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _write_csv(path: Path, table: Table) -> None:
    """An estimate takes three columns of plain numbers, and the notes take a last column."""
    wide = [
        any(isinstance(row[i], Estimate) for row in table.rows) for i in range(len(table.header))
    ]

    def spread(cell: Cell, three: bool) -> tuple[object, ...]:
        if isinstance(cell, Estimate):
            return cell.value, cell.low, cell.high
        return (cell, None, None) if three else (cell,)

    header = [
        f"{name}{end}"
        for name, three in zip(table.header, wide, strict=True)
        for end in (("", " low", " high") if three else ("",))
    ]
    notes = [" ".join(table.notes)] if table.notes else []
    rows = ([x for part in map(spread, row, wide) for x in part] + notes for row in table.rows)
    write_csv(path, header + ["Notes"] * len(notes), rows)


def write_tables(folder: Path, tables: Mapping[str, Table]) -> None:
    """Write each table as `<name>.md`, `<name>.tex` and `<name>.csv`."""
    for name, table in tables.items():
        write_text(folder / f"{name}.md", to_markdown(table))
        write_text(folder / f"{name}.tex", to_latex(table))
        _write_csv(folder / f"{name}.csv", table)
