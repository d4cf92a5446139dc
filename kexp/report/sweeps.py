"""What a sweep found, in sentences and tables."""

from kexp.errors import listed
from kexp.report.sheet import Sheet
from kexp.report.text import counted, number, setting, shorten, with_spread
from kexp.report.wording import main_scores
from kexp.results import leaderboard
from kexp.results.sweep_record import SweepRecord

OPTIMISM = "The winner's CV score and gain are optimistic: the same folds chose it."


def subject(sweep: SweepRecord) -> str:
    statuses, full = sweep.trials["status"], len(leaderboard.contenders(sweep))
    counts = {
        "in full": full,
        "short": (statuses == "done").sum() - full,
        "pruned": (statuses == "pruned").sum(),
        "failed": (statuses == "failed").sum(),
    }
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items() if count)
    trials = counted(len(statuses), "trial")
    return f"{sweep.summary['search']} search, {trials} ({outcomes}) in {sweep.summary['seconds']:,.0f} s"


def leaders(sweep: SweepRecord, most: int) -> Sheet:
    """The best trials, each with only the hyperparameters that it used."""
    top = leaderboard.contenders(sweep).head(most)
    like, numbers = top["score"].iloc[0], list(top["trial"])
    rows = [
        [f"{trial}", number(score, like), f"{epoch:,.0f}", setting(leaderboard.used(sweep, trial))]
        for trial, score, epoch in zip(numbers, top["score"], top["best_epoch"], strict=True)
    ]
    winner = [place for place, trial in enumerate(numbers) if trial == sweep.summary["winner"]]
    return Sheet(["trial", sweep.summary["monitor"], "epoch", "hyperparameters"], rows, (3,), winner)


def gain(sweep: SweepRecord) -> str:
    summary, default = sweep.summary, leaderboard.default_score(sweep)
    winner, score = summary["winner"], leaderboard.trial(sweep, summary["winner"])["score"]
    if winner == summary["default_trial"]:
        return f"Trial {winner}, the builder's defaults, won: no other trial beat them."
    if default is None:
        why = "were not tried" if summary["default_trial"] is None else "did not run in full"
        return f"Trial {winner} won. The builder's defaults {why}, so the gain is unknown."
    better = f", {abs(score - default) / abs(default):.1%} better" if default else ""
    return f"Trial {winner} won with {number(score)} against the defaults' {number(default, score)}{better}."


def failures(sweep: SweepRecord, width: int) -> list[str]:
    """A line for each reason that trials failed for, cut to about `width`."""
    return [
        f"Trial{'s' * (len(numbers) > 1)} {listed(numbers, 4)} failed: {shorten(reason, width)}"
        for reason, numbers in leaderboard.failures(sweep).items()
    ]


def figure_to_quote(sweep: SweepRecord) -> str:
    nested, best = sweep.summary["nested"], sweep.best.summary
    if nested:
        scores = main_scores(sweep.best, nested["cv"], with_spread)
        constant = main_scores(sweep.best, nested["baselines"]["constant"])
        return f"Quote the nested score: {scores} over {nested['folds']} outer folds (constant: {constant})."
    if best["test"]:
        scores = main_scores(sweep.best, best["test"])
        return f"Quote the test score: {scores} on {counted(best['rows']['test'], 'row')}."
    return "With no test rows there is no fair score to quote: tune again with --nested 5."
