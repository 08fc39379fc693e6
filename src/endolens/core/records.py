"""Values that are stored as JSON with a format version, so that every later release opens them."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict

from endolens.core.errors import InputError
from endolens.core.files import write_text


class Record(BaseModel):
    """An immutable value that is stored as JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True)


Stored = TypeVar("Stored", bound=BaseModel)


def read_record(
    path: Path, kind: type[Stored], remedy: str, refusal: type[InputError] = InputError
) -> Stored:
    """Read a file whose `format` is at most the one that `kind` writes."""
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > kind.model_fields["format"].default:
            raise refusal(f"{path} was written by a later endolens. Upgrade to open it.")
        return kind.model_validate(content)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise refusal(f"{path} is damaged. {remedy}") from error


def write_record(path: Path, record: BaseModel) -> None:
    write_text(path, record.model_dump_json(indent=1) + "\n")
