"""Find and outline lesions in gastrointestinal endoscopy."""

import os
from importlib import import_module
from typing import Any

# These libraries report to their makers unless told otherwise before they are imported.
os.environ.update(
    OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1"
)

# Each public name is imported on first use, so that a command loads only what it needs.
_HOMES = {
    "scan": "api.scan",
    "scan_many": "api.scan",
    "demo": "api.demo",
    "live": "api.live",
    "convert": "api.convert",
    "check": "api.check",
    "split": "api.split",
    "train": "api.train",
    "export": "api.export",
    "evaluate": "api.evaluate",
    "compare": "api.compare",
    "study": "api.study",
    "sample_size": "api.sample_size",
    "bench": "api.bench",
    "load": "runtime.model",
    "EndolensError": "core.errors",
    "InputError": "core.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
