"""What `endolens bench` measured."""

import platform
from typing import Literal

import openvino
from pydantic import computed_field

from endolens.core.records import Record
from endolens.scanning.executors import threads_per_job


class Speed(Record):
    """One whole scan, from loading the model to writing the pages."""

    input: str
    model: str
    checker: str | None  # the second model, if one checked the findings
    precision: str
    frames: int  # those that were decoded and scored
    findings: int
    unreadable: int
    duration_s: float | None  # of the recording, if it has true times
    scan_s: float
    decoding_s: float

    @computed_field  # type: ignore[prop-decorator]
    @property
    def frames_per_s(self) -> float:
        return self.frames / self.scan_s

    @computed_field  # type: ignore[prop-decorator]
    @property
    def times_real_time(self) -> float | None:
        return self.duration_s / self.scan_s if self.duration_s and not self.unreadable else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def share_of_decoding(self) -> float:
        """The scan's rate as a share of the rate of decoding alone."""
        return self.decoding_s / self.scan_s


class Machine(Record):
    processor: str
    cores: int  # that this process may use
    system: str


class Bench(Record):
    format: Literal[1] = 1
    machine: Machine
    device: str
    synthetic: bool
    speeds: tuple[Speed, ...]


def this_machine() -> Machine:
    return Machine(
        processor=openvino.Core().get_property("CPU", "FULL_DEVICE_NAME").strip(),
        cores=threads_per_job(1),
        system=f"{platform.system()} {platform.machine()}",
    )
