"""The `--set KEY=VALUE` option, which changes a recipe."""

from typing import Annotated

import typer

Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, as in optimiser.rate=1e-3."),
]


def parse_settings(pairs: list[str] | None) -> dict[str, object]:
    """Values are read as JSON, and as plain text where they are not JSON."""
    import json

    settings: dict[str, object] = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        if not key or not equals:
            raise typer.BadParameter(f"{pair!r} is not KEY=VALUE.", param_hint="--set")
        try:
            settings[key] = json.loads(text)
        except ValueError:
            settings[key] = text
    return settings
