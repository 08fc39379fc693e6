"""Options that every command which runs a model shares."""

from typing import Annotated

import typer

Device = Annotated[str, typer.Option(help="cpu, or an NVIDIA GPU: cuda or cuda:N.")]
Precision = Annotated[
    str, typer.Option(help="f32, bf16, int8, or auto for the fastest that passed parity.")
]
