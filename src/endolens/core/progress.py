"""How long work tells its caller how far it is."""

from collections.abc import Callable

Progress = Callable[[str, int, int | None], None]
"""Called with the step's name, the amount done, and the total if it is known."""


def silent(step: str, done: int, total: int | None) -> None:
    """The default `Progress`, which shows nothing."""
