"""The counts that `check` and `split` show."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from endolens.datasets.audit import Audit, count_patients
from endolens.datasets.samples import SPLITS, Sample, group_key
from endolens.evaluation.agreement import Agreement
from endolens.reports.tables import Table

_FIGURES = {
    "same_class": "Same class",
    "kappa": "Cohen's kappa",
    "dice": "Dice of the masks",
    "box_iou": "IoU of the boxes",
}


def counts_by(title: str, names: Sequence[str], samples: Sequence[Sample]) -> Table:
    """The images and patients under each name, the commonest first, and their splits."""
    members = defaultdict(list)
    for name, sample in zip(names, samples, strict=True):
        members[name].append(sample)
    present = {sample.split for sample in samples}
    splits = [split for split in SPLITS if split in present]
    rows: list[list[str | int]] = []
    for name, own in sorted(members.items(), key=lambda item: -len(item[1])):
        counts = Counter(sample.split for sample in own)
        rows.append([name, len(own), count_patients(own), *(counts[split] for split in splits)])
    return Table(f"By {title.lower()}", [title, "Images", "Patients", *splits], rows)


def audit_tables(audit: Audit) -> dict[str, Table]:
    samples = audit.dataset.samples
    sources = counts_by("Source", [sample.source for sample in samples], samples)
    # An exact match points to the picture's first sample, which therefore stands for it.
    originals = {m.second: m.first for copies in audit.copies for m in copies.matches if m.exact}
    pictures = set()
    for index, sample in enumerate(samples):
        first = originals.get(index, index)
        pictures.add((sample.source, originals.get(first, first)))
    distinct = Counter(source for source, _ in pictures)
    rows = [[*row[:2], distinct[str(row[0])], *row[2:]] for row in sources.rows]

    grouped = [sample for sample in samples if sample.group]
    spellings = {group_key(sample): sample.group or "" for sample in grouped}
    patients = counts_by("Patient", [spellings[group_key(s)] for s in grouped], grouped)
    return {
        "by_class": counts_by("Class", audit.classes, samples),
        "by_source": Table(
            sources.title, [*sources.header[:2], "Distinct", *sources.header[2:]], rows
        ),
        "by_patient": Table(
            patients.title,
            [*patients.header[:2], *patients.header[3:]],
            [[*row[:2], *row[3:]] for row in patients.rows],
        ),
    }


def agreement_table(agreement: Agreement) -> Table:
    rows = [(_FIGURES[name], value, n) for name, (value, n) in agreement.figures.items() if n]
    note = f"{agreement.left_out:,} rows of the second reading are blank or not in the first."
    header = ["Agreement", "Value", "Images"]
    return Table("The two readings", header, rows, [note] if agreement.left_out else [])
