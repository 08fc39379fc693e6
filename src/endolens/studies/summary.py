"""From a data set's runs to the papers' tables: scores, significance and cost."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, stdev

from scipy import stats

from endolens.evaluation.paired import holm, paired_test
from endolens.evaluation.results import Estimate
from endolens.reports.metric_tables import metric_title
from endolens.reports.tables import Cell, Table, leak_notes
from endolens.studies.definition import Study
from endolens.studies.runs import Result

Runs = Mapping[str, Sequence[Result]]
"""The finished runs of each model that has any, in the study's order."""

_RANDOM = "random weights"
_TESTS = {"t": "Paired t test", "wilcoxon": "Wilcoxon's signed-rank test"}


def figure_of(run: Result, metric: str, source: str | None = None) -> float | None:
    estimates = run.metrics.overall if source is None else run.metrics.by_source.get(source, {})
    return estimates[metric].value if metric in estimates else None


def defined(names: Iterable[str], runs: Runs) -> list[str]:
    """Those of the metrics that some run has a value for."""
    return [n for n in names if any(figure_of(run, n) is not None for run in _all(runs))]


def spread(values: Iterable[float | None], digits: int = 3) -> str:
    """Mean and sample SD. It says so if some seeds have no value."""
    given = list(values)
    known = [value for value in given if value is not None]
    if not known:
        return "undefined"
    text = f"{fmean(known):.{digits}f}" + (f" ± {stdev(known):.{digits}f}" if known[1:] else "")
    return text if len(known) == len(given) else f"{text} ({len(known)} of {len(given)} seeds)"


def make_tables(study: Study, runs: Runs, notes: Sequence[str]) -> dict[str, Table]:
    """The tables by file name. Every one carries `notes`, and any leak or unscored image."""
    notes = [*notes, *warnings(runs)]
    metrics = defined(study.metrics, runs) or defined(_all(runs)[0].metrics.overall, runs)

    def scores(title: str, source: str | None) -> Table:
        rows: list[list[Cell]] = []
        for name, each in runs.items():
            cells = (spread(figure_of(run, metric, source) for run in each) for metric in metrics)
            rows.append([name, each[0].start, len(each), *cells])
        header = ["Model", "Initialised from", "Seeds", *map(metric_title, metrics)]
        return Table(title, header, rows, ["Mean ± SD over seeds.", *notes])

    tables = {"scores": scores("Scores", None)}
    sources = _all(runs)[-1].metrics.sources
    for number, (source, about) in enumerate(sources.items() if len(sources) > 1 else (), 1):
        title = f"Scores on {source} ({about.n:,} images, {about.training} in training)"
        tables[f"scores_source_{number}"] = scores(title, source)
    if len(runs) > 1:
        tested = defined(study.tested, runs) or metrics[:1]
        tables["significance"] = _significance(study, runs, tested, notes)
    return tables | {"cost": _cost(runs, notes), "runs": _each_run(runs, metrics, notes)}


def warnings(runs: Runs) -> list[str]:
    """What a reader of any table of these runs must be told."""
    found: list[str] = []
    for run in _all(runs):
        found += leak_notes(run.metrics.leak_override, "A model here")
        if count := len(run.metrics.left_out):
            found.append(f"{count:,} images could not be scored: each run's report lists them.")
    return list(dict.fromkeys(found))


def _all(runs: Runs) -> list[Result]:
    return [run for each in runs.values() for run in each]


def _significance(study: Study, runs: Runs, metrics: Sequence[str], notes: Sequence[str]) -> Table:
    """Each model against the first that started as it did: at random, or from trained weights."""
    references: dict[bool, str] = {}
    rows: list[list[Cell]] = []
    p_values = []
    for name, each in runs.items():
        reference = references.setdefault(each[0].start == _RANDOM, name)
        for metric in metrics if reference != name else ():
            base = {run.seed: figure_of(run, metric) for run in runs[reference]}
            pairs = ((figure_of(run, metric), base.get(run.seed)) for run in each)
            gaps = [a - b for a, b in pairs if a is not None and b is not None]
            p_values.append(paired_test(gaps, [0] * len(gaps), study.test))
            rows.append([name, reference, metric_title(metric), len(gaps), _mean_gap(gaps)])
    rows = [[*row, *p] for row, *p in zip(rows, p_values, holm(p_values), strict=True)]
    header = ["Model", "Against", "Metric", "Seeds", "Difference", "p", "p (Holm)"]
    how = (
        f"{_TESTS[study.test]} over seeds, with a 95% t interval; neither exists for one seed. "
        "They show how training varies on this one split, not how other patients would. "
        "A model that started from random weights is tested only against another that did."
    )
    return Table("Significance", header, rows, [how, *notes])


def _mean_gap(gaps: Sequence[float]) -> Estimate:
    value, low, high = fmean(gaps) if gaps else None, None, None
    if len(set(gaps)) > 1:
        low, high = stats.t.interval(0.95, len(gaps) - 1, value, stats.sem(gaps))
    return Estimate(value=value, low=low, high=high, n=len(gaps))


def training_seconds(run: Result) -> float | None:
    return sum(row["seconds"] for row in run.history) if run.history else None


def _epochs_to_95(each: Sequence[Result]) -> str:
    firsts = [
        next((row["epoch"] for row in run.history if row.get("val_accuracy", 0) >= 0.95), None)
        for run in each
    ]
    return spread(firsts, 1) if any(firsts) else "not reached"


def _cost(runs: Runs, notes: Sequence[str]) -> Table:
    rows: list[dict[str, Cell]] = []
    for name, each in runs.items():
        losses = [[row["train_loss"] for row in run.history] for run in each]
        row: dict[str, Cell] = {
            "Model": name,
            "Initialised from": each[0].start,
            "Input (px)": each[0].size,
            "Parameters": each[0].parameters,
            "GFLOPs": each[0].flops / 1e9,
            "Epochs": spread(map(len, losses), 1),
            "Mean training loss": spread(fmean(loss) if loss else None for loss in losses),
        }
        if each[0].metrics.task == "classification":
            row["Epochs to 95% accuracy"] = _epochs_to_95(each)
        row["Training (s)"] = spread(map(training_seconds, each), 0)
        row["Latency (ms)"] = spread((run.latency_ms for run in each), 1)
        rows.append(row)
    how = (
        "A multiply-add counts as two FLOPs. Losses compare only between models that share a loss. "
        "Times are wall-clock, so runs that shared a machine slow each other. Latency is for one "
        f"image in PyTorch, float32, on: {'; '.join(sorted({run.hardware for run in _all(runs)}))}."
    )
    header = list(rows[-1])
    return Table("Cost", header, [list(map(row.get, header)) for row in rows], [how, *notes])


def _each_run(runs: Runs, metrics: Sequence[str], notes: Sequence[str]) -> Table:
    rows: list[list[Cell]] = [
        [run.model, run.start, run.seed, *map(run.metrics.overall.get, metrics)]
        for run in _all(runs)
    ]
    header = ["Model", "Initialised from", "Seed", *map(metric_title, metrics)]
    how = "In brackets: 95% intervals, from resampling patients."
    return Table("Each run", header, rows, [how, *notes])


def overview(study: Study, by_data: Mapping[str, Runs], notes: Sequence[str]) -> Table:
    """The first metric of each model on each data set."""
    metric = study.metrics[0]
    starts = {name: each[0].start for runs in by_data.values() for name, each in runs.items()}
    rows = [
        [name, starts[name]]
        + [
            spread(figure_of(run, metric) for run in runs.get(name, ()))
            for runs in by_data.values()
        ]
        for name in (entry.name for entry in study.models)
        if name in starts
    ]
    stamps = dict.fromkeys(note for runs in by_data.values() for note in warnings(runs))
    title = f"{metric_title(metric)} on each data set"
    header = ["Model", "Initialised from", *by_data]
    return Table(title, header, rows, ["Mean ± SD over seeds.", *notes, *stamps])
