"""A comparison of runs, for the terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType

from kexp.report.sheet import SCREEN, Sheet, line
from kexp.report.text import counted, defined, number, score_name, setting, shorten, with_spread
from kexp.results.comparison import BEST, Comparison

NAME = 24


def comparison_summary(comparison: Comparison) -> RenderableType:
    """The ranking, what differs between the runs, and what the verdicts mean."""
    title = line(f"Ranked by cross-validated {score_name(comparison.metric)}, lowest first", "bold")
    notes: list[RenderableType] = ["", *map(line, comparison.notes)] if comparison.notes else []
    return Group(title, *_ranking(comparison), "", _differences(comparison), *notes)


def _ranking(comparison: Comparison) -> Iterator[RenderableType]:
    table, rows = comparison.table, []
    like = table["mean"].iloc[0]
    for place, (name, mean, std, gap, lower, upper, _, verdict) in enumerate(table.itertuples(), start=1):
        interval = f"{number(lower, like)} to {number(upper, like)}" if defined(lower) else ""
        difference = "" if verdict == BEST else f"+{number(gap, like)}"
        score = with_spread({"mean": mean, "std": std}, like)
        rows.append([f"{place}", name, score, difference, interval, verdict])
    header = ["", "run", "mean ± sd", "behind", "95% interval", ""]
    if (sheet := Sheet(header, rows, words=(1, 5), strong=(0,))).width <= SCREEN:
        yield sheet
    else:
        # Folder names tend to differ by a few digits, so they get lines of their own and stay whole.
        yield Sheet(["", "run"], [row[:2] for row in rows], words=(1,))
        yield ""
        header, *rows = ([row[0], *row[2:]] for row in (header, *rows))
        yield Sheet(header, rows, words=(4,), strong=(0,))
    if table["lower"].notna().any():
        corrected = f", corrected for {counted(comparison.pairs, 'pair')}" * (comparison.pairs > 1)
        yield line(f"Corrected resampled t-test on the folds' differences{corrected}.", "dim")


def _differences(comparison: Comparison) -> RenderableType:
    table = comparison.differences
    if table.empty:
        return line("No setting or hyperparameter differs.")
    places = [f"{place}" for place in range(1, table.shape[1] + 1)]
    rows = [[name, *(shorten(setting(value), NAME) for value in row)] for name, *row in table.itertuples()]
    if (sheet := Sheet(["what differs", *places], rows)).width <= SCREEN:
        return sheet
    recipes = [setting(values.dropna().to_dict()) for _, values in table.items()]
    return Sheet(["", "what differs"], list(zip(places, recipes, strict=True)), words=(1,))
