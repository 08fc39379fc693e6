"""What the commands show in the terminal."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from endolens.core.progress import Progress, silent


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar with the time left, on standard error if that is a terminal."""
    import sys

    if not sys.stderr.isatty():
        yield silent
        return

    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task("", total=None)

        def show(step: str, done: int, total: int | None) -> None:
            if done < bar.tasks[0].completed:
                bar.reset(task)
            bar.update(task, description=step, completed=done, total=total)

        yield show


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    """Print a table whose cells are shown as they are, never read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    columns = (Column(name, overflow="fold") for name in header)
    table = Table(*columns, title=title or None, title_justify="left", box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(str, row))
    Console(markup=False, emoji=False, highlight=False).print(table)
