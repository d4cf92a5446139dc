"""A made-up sweep, with every kind of trial and hyperparameter."""

import numpy as np
import pandas as pd

from kexp.results.sweep_record import SweepRecord
from tests.report.records import make_record


def make_sweep(trials=40, mode="min", best=None, **summary):
    """The score is best at a rate of 0.003. Every fifth trial is pruned, and the eighth fails."""
    rng, number = np.random.default_rng(0), np.arange(1, trials + 1)
    rate, layers = 10 ** rng.uniform(-4, -1, trials), rng.integers(1, 3, trials)
    cost = 1.5 + 0.05 * np.log10(rate / 0.003) ** 4 + rng.uniform(0, 0.05, trials)
    status = np.select([number == 8, number % 5 == 0], ["failed", "pruned"], "done")
    space = {
        "layers": layers,
        "width_1": 2 ** rng.integers(4, 9, trials),
        "width_2": np.where(layers == 2, rng.integers(16, 128, trials), np.nan),
        "activation": rng.choice(["relu", "tanh", "$<script>"], trials),
        "normalise": rng.random(trials) < 0.5,
        "learning_rate": rate,
    }
    table = pd.DataFrame(
        {
            "trial": number,
            "status": status,
            "score": np.where(status == "failed", np.nan, cost if mode == "min" else 3 - cost),
            "best_epoch": np.where(status == "failed", np.nan, rng.integers(5, 40, trials)),
            **space,
            "epochs": 40,
            "finished": number * 1.5,
            "seconds": 1.5,
            "reason": np.where(status == "failed", "diverged at epoch 3", None),
        }
    )
    defaults = {
        "format": 1,
        "task": "example",
        "search": "random",
        "monitor": "val_loss",
        "mode": mode,
        "epochs": 40,
        "simulated": False,
        "winner": int(number[np.where(status == "done", cost, np.inf).argmin()]),
        "default_trial": 1,
        "space": {name: {"log": name in ("width_1", "learning_rate")} for name in space},
        "nested": None,
        "seconds": 1.5 * trials,
    }
    return SweepRecord(summary=defaults | summary, trials=table, best=best or make_record())
