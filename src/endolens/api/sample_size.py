"""The number of patients that a trial needs."""

from endolens.evaluation.sample_size import sample_size

__all__ = ["sample_size"]
