"""The card of a model folder: all that is needed to run, audit or fine-tune the model."""

from pathlib import Path
from typing import Any, Literal

from endolens.core.errors import ModelError
from endolens.core.files import file_digest
from endolens.core.frames import NORMAL, sigmoid
from endolens.core.records import Record, read_record, write_record

CARD = "card.json"
GRAPH = "model.onnx"
INT8_GRAPH = "int8.xml"
INT8_FILES = (INT8_GRAPH, "int8.bin")
WEIGHTS = "weights.safetensors"
SHIPPED = Path(__file__).parents[1] / "weights"

Task = Literal["segmentation", "classification"]


class Preprocessing(Record):
    """The field of view is resized to a square of RGB bytes, which the graph normalises."""

    size: int
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)


class Calibration(Record):
    """Logits become probabilities after `logit / temperature + bias`."""

    temperature: float = 1.0
    bias: float = 0.0

    def probability(self, logit: float) -> float:
        return float(sigmoid(logit / self.temperature + self.bias))


class OperatingPoint(Record):
    """What a threshold gave on the validation rows."""

    threshold: float
    sensitivity: float
    specificity: float | None


class Parity(Record):
    """How one backend, at one precision, agreed with PyTorch in float32 on validation frames."""

    frames: int
    same_decision: float
    score_difference: float  # the largest over frames
    dice_difference: float | None
    passed: bool
    speedup: float | None = None  # over float32, on the processor that was checked
    fingerprint: str | None = None  # of int8's own files


class DataSource(Record):
    """One source of training or validation frames."""

    name: str
    train_images: int
    val_images: int
    fingerprint: str
    credit: str = ""
    terms: str = ""


class Card(Record):
    format: int = 1
    name: str
    task: Task
    summary: str = ""
    limits: tuple[str, ...] = ()
    classes: tuple[str, ...]  # `normal` comes first, if the model knows it
    parameters: int = 0
    preprocessing: Preprocessing
    calibration: Calibration = Calibration()
    threshold: float = 0.5  # a frame is flagged when its score reaches this
    mask_threshold: float = 0.5  # a segmenter's outline runs where its map has this value
    operating_points: tuple[OperatingPoint, ...] = ()
    precisions: dict[str, Parity] = {}  # by `parity_key`
    recipe: dict[str, Any] = {}
    initialised_from: str = ""
    taught_by: str | None = None  # the model that it was distilled from
    data: tuple[DataSource, ...] = ()  # a fine-tuned model keeps its parent's sources too
    leak_override: str | None = None  # why training ran although its splits leak
    scores: dict[str, Any] = {}
    fingerprint: str = ""  # of the weights

    @property
    def knows_normal(self) -> bool:
        return NORMAL in self.classes


def parity_key(precision: str, device: str) -> str:
    """Each backend rounds in its own way, so a CPU's check says nothing of a GPU."""
    return precision if device == "cpu" else f"cuda-{precision}"


def shipped_names() -> list[str]:
    return sorted(card.parent.name for card in SHIPPED.glob(f"*/{CARD}"))


def find_model(model: str | Path) -> Path:
    """The folder of a shipped name, of a model folder, or of a training run's model."""
    if isinstance(model, str) and model in shipped_names():
        return SHIPPED / model
    for folder in (Path(model), Path(model) / "model"):
        if (folder / CARD).is_file():
            return folder
    raise ModelError(
        f"{model} is not a model. Give a folder that holds {CARD}, "
        f"or one of: {', '.join(shipped_names())}."
    )


def read_card(folder: Path) -> Card:
    return read_record(folder / CARD, Card, "Copy the model folder again.", ModelError)


def checked_weights(folder: Path, card: Card) -> Path:
    """The weights' file, if it is the card's. Any other would give wrong scores and no error."""
    path = folder / WEIGHTS
    if not path.is_file() or file_digest(path) != card.fingerprint:
        raise ModelError(
            f"{path} is missing, damaged or from another model. Copy the model folder again."
        )
    return path


def int8_digest(folder: Path) -> str:
    return " ".join(file_digest(folder / name) for name in INT8_FILES if (folder / name).is_file())


def checked_graph(folder: Path, card: Card, precision: str) -> Path:
    """The graph that OpenVINO runs at this precision, if its weights are the card's."""
    checked_weights(folder, card)
    if precision != "int8":
        return folder / GRAPH
    if int8_digest(folder) != card.precisions["int8"].fingerprint:
        raise ModelError(
            f"{folder / INT8_GRAPH} or its weights are missing, damaged or from another model. "
            "Copy the model folder again, or repeat `endolens export --int8`."
        )
    return folder / INT8_GRAPH


def write_card(folder: Path, card: Card) -> None:
    write_record(folder / CARD, card)
