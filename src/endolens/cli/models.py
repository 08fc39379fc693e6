from pathlib import Path
from typing import Annotated

import typer


def models(
    model: Annotated[
        str | None, typer.Argument(help="A shipped name or a model folder, to show its card.")
    ] = None,
) -> None:
    """List the shipped models, or show one model's card."""
    from endolens.cli.terminal import print_table
    from endolens.runtime.card import find_model, read_card, shipped_names

    if model:
        show_card(find_model(model))
        return
    cards = [read_card(find_model(name)) for name in shipped_names()]
    rows = ((c.name, f"{c.parameters / 1e6:.1f} M", f"{c.summary} {c.limits[0]}") for c in cards)
    print_table(("Model", "Parameters", "What it does"), rows)


def show_card(folder: Path) -> None:
    from endolens.cli.terminal import print_table
    from endolens.runtime.card import GRAPH, read_card

    card = read_card(folder)
    passed = [
        f"{name} ({parity.speedup:.1f}x)" if parity.speedup not in (None, 1) else name
        for name, parity in card.precisions.items()
        if parity.passed
    ]
    if not (folder / GRAPH).exists():
        passed.append("none yet on a CPU: run `endolens export`")
    rows = [
        ("Folder", str(folder)),
        ("Classes", ", ".join(card.classes)),
        ("Network", f"{card.parameters / 1e6:.1f} M parameters, from {card.initialised_from}"),
        ("Input", f"{card.preprocessing.size} px"),
        ("Threshold", f"{card.threshold:.3f}"),
        ("Precisions", ", ".join(passed)),
        *(("Limit", limit) for limit in card.limits),
    ]
    if card.taught_by:
        rows.append(("Taught by", card.taught_by))
    if card.leak_override:
        rows.append(("Leak allowed", card.leak_override))
    for source in card.data:
        counts = f"{source.train_images} training, {source.val_images} validation frames"
        rows.append((f"Data {source.name}", f"{counts}. {source.credit} {source.terms}"))
    for name, scores in card.scores.items():
        rows.append(
            (name, ", ".join(f"{metric} {round(value, 3)}" for metric, value in scores.items()))
        )
    print_table((card.name, card.summary), rows)
