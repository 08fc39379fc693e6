"""A data set as it was read, with whatever was wrong in it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from endolens.core.errors import DatasetError
from endolens.datasets.samples import Sample

_SHOWN = 20


@dataclass(frozen=True, slots=True)
class Problem:
    """One fault. An error makes the data unfit for training; a warning deserves a look."""

    kind: str
    message: str
    error: bool = True
    images: tuple[Path, ...] = ()  # those that show it


@dataclass(slots=True)
class Dataset:
    samples: list[Sample] = field(default_factory=list)
    forms: dict[Path, str] = field(default_factory=dict)  # what each input was recognised as
    problems: list[Problem] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        """What a user should hear about how the data was read."""
        forms = [f"{path.name} was read as: {form}." for path, form in self.forms.items()]
        return forms + [problem.message for problem in self.problems]

    def fault(self, kind: str, message: str) -> None:
        self.problems.append(Problem(kind, message))

    def warn(self, kind: str, message: str) -> None:
        self.problems.append(Problem(kind, message, error=False))

    def extend(self, other: "Dataset") -> None:
        self.samples += other.samples
        self.forms |= other.forms
        self.problems += other.problems


def refuse(headline: str, lines: Sequence[str]) -> DatasetError:
    """An error that lists the first faults and points to the command that shows them all."""
    shown = [f"  {line}" for line in lines[:_SHOWN]]
    if len(lines) > _SHOWN:
        shown.append(f"  and {len(lines) - _SHOWN:,} more, which 'endolens check' lists")
    return DatasetError("\n".join([headline, *shown]))
