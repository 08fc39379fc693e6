"""The size of a trial, by the two formulas of the DuDeM paper."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from endolens.core.errors import InputError


@dataclass(frozen=True)
class Requirement:
    """What one formula asks for in each arm."""

    exact: float  # before dropout and rounding
    per_arm: int


@dataclass(frozen=True)
class SampleSize:
    """The arms are the patients with the disease and those without it."""

    target_value: Requirement
    diagnostic_test: Requirement

    @property
    def per_arm(self) -> int:
        return max(self.target_value.per_arm, self.diagnostic_test.per_arm)

    @property
    def total(self) -> int:
        return 2 * self.per_arm


def sample_size(
    *,
    expected: float = 0.95,
    target: float = 0.85,
    margin: float = 0.05,
    alpha: float = 0.05,
    power: float = 0.8,
    dropout: float = 0.2,
) -> SampleSize:
    """The patients needed to show that an `expected` sensitivity or specificity beats `target`,
    and to measure it within `margin`. `alpha` is two-sided.
    """
    shares = {"expected": expected, "target": target, "margin": margin, "alpha": alpha}
    for name, share in shares.items():
        if not 1e-6 <= share <= 1 - 1e-6:
            raise InputError(f"{name} must lie between 0 and 1, as in 0.05 or 0.95, not {share:g}.")
    if not 0.5 <= power < 1:
        raise InputError(f"power must be at least 0.5 and under 1, not {power:g}.")
    if not 0 <= dropout < 1:
        raise InputError(f"dropout must be at least 0 and under 1, not {dropout:g}.")
    if expected <= target:
        raise InputError(f"expected ({expected:g}) must be above the target ({target:g}).")

    def require(exact: float) -> Requirement:
        return Requirement(exact, math.ceil(exact / (1 - dropout)))

    z_alpha, z_power = map(NormalDist().inv_cdf, (1 - alpha / 2, power))
    at_target, at_expected = (math.sqrt(p * (1 - p)) for p in (target, expected))
    return SampleSize(
        require(((z_alpha * at_target + z_power * at_expected) / (expected - target)) ** 2),
        require((z_alpha * at_expected / margin) ** 2),
    )
