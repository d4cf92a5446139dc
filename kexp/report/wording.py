"""What a run found, in sentences."""

from collections.abc import Callable, Mapping
from typing import Any

from kexp.report.text import counted, number, score_name, shorten, with_spread
from kexp.results.record import Record
from kexp.results.verdict import Standing, training_length

BASELINES = {"constant": "constant guess", "linear": "linear model", "boosted_trees": "boosted trees"}
ENDINGS = {
    "too short": "Still improving at the end: try more --epochs.",
    "enough": "The curve had levelled off by the end.",
    "overfitted": "Training longer overfitted.",
    "unstable": "Training then got worse: try a lower learning rate.",
    "stopped early": "A callback or the time limit stopped every fold early.",
}


def baseline_name(name: str) -> str:
    return BASELINES.get(name, name)


def simulated(summary: Mapping[str, Any]) -> str:
    """The words that name a simulated table, or none for a real one."""
    data = summary["data"]
    return f"simulated table: {shorten(data['source'], 40)}" if data["simulated"] else ""


def subject(record: Record) -> str:
    summary, rows = record.summary, record.summary["rows"]
    test = f"{rows['test']:,} test" if rows["test"] else "no test rows"
    return f"{summary['kind']}, {counted(rows['train'], 'training row')}, {test}"


def engine(record: Record) -> str:
    reason = record.summary["engine_reason"]
    return f"{record.summary['engine']} engine" + (f" ({reason})" if reason else "")


def main_scores(record: Record, scores: Mapping[str, Any], shown: Callable[[Any], str] = number) -> str:
    """Of `scores`, the run's own metric, and a classifier's accuracy."""
    names = [name for name in (record.summary["metric"], "accuracy") if name in scores]
    return " and ".join(f"{score_name(name)} {shown(scores[name])}" for name in names)


def headline(record: Record) -> str:
    caveat = " (optimistic: it won a sweep on these folds)" if "trial" in record.summary else ""
    return f"Cross-validated {main_scores(record, record.summary['cv'], with_spread)}{caveat}"


def test_result(record: Record) -> str:
    summary = record.summary
    if not summary["test"]:
        return "No rows were held out for a test."
    scores = main_scores(record, summary["test"])
    return f"On {counted(summary['rows']['test'], 'test row')}, scored once: {scores}."


def epochs(record: Record) -> str:
    return f"Best epoch {record.best_epoch:,} of {len(record.curve):,}. {ENDINGS[training_length(record)]}"


def against(record: Record, standing: Standing) -> str:
    name, folds = baseline_name(standing.baseline), len(record.summary["folds"])
    network, baseline = number(standing.network_error), number(standing.baseline_error)
    metric = score_name(record.summary["metric"])
    if standing.baseline_error < standing.network_error:
        outcome, scores = f"The {name} beat the network", f"{baseline} against {network}"
    else:
        outcome = f"The network {'beat' if standing.ahead else 'did not beat'} the {name}"
        scores = f"{network} against {baseline}"
    doubt = "" if standing.beyond_noise else " The gap could be noise."
    return f"{outcome}: {metric} {scores}. The network won {standing.folds_won} of {folds} folds.{doubt}"


def doubts(standings: list[Standing]) -> str:
    """One line on the baselines that the network did not clearly beat, or none."""
    winners = [baseline_name(each.baseline) for each in standings if each.baseline_error < each.network_error]
    if winners:
        return f"The {_the_list(winners)} beat the network."
    close = [baseline_name(each.baseline) for each in standings if not (each.ahead and each.beyond_noise)]
    return f"The lead over the {_the_list(close)} could be noise." if close else ""


def _the_list(names: list[str]) -> str:
    return " and the ".join(filter(None, [", the ".join(names[:-1]), names[-1]]))


def pooled(record: Record) -> str:
    """Which predictions the errors are counted on."""
    repeats: int = record.summary["settings"]["repeats"]
    return "out of fold" + f", {repeats} repeats" * (repeats > 1) + ", weighted" * ("weight" in record.oof)


def given(settings: Mapping[str, Any]) -> dict[str, str]:
    """The settings that have a value, in full, so that they can be typed again."""
    empty: tuple[Any, ...] = (None, {}, [], ())
    return {name: str(value) for name, value in settings.items() if value not in empty}
