"""Rendering the HTML pages, in which every value is escaped."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from endolens.core.files import write_text


@cache
def _environment() -> Environment:
    return Environment(
        loader=PackageLoader("endolens.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


def write_page(path: Path, template: str, **values: object) -> None:
    write_text(path, render(template, **values))
