"""A `dask worker --preload` under which a trial trains nothing: it waits, and gives back curves of the usual size."""

import os
import pickle
import time
from types import SimpleNamespace

import numpy as np

from kexp.io.writing import as_csv
from kexp.startup import load_keras
from kexp.workers import relay

load_keras()
from kexp.results.curves import history_table  # noqa: E402
from kexp.tuning.trial import Ended, Result, run_family  # noqa: E402

SECONDS = float(os.environ["TRIAL_SECONDS"])
FOLDS = [SimpleNamespace(repeat=1, number=number) for number in range(1, 5)]
CURVES = np.random.default_rng(0).uniform(1, 2, (len(FOLDS), 100)).tolist()
HISTORY = as_csv(history_table(FOLDS, [dict.fromkeys(("loss", "mae", "val_loss", "val_mae"), c) for c in CURVES]))


class Idle:
    def __init__(self, accelerator: bool) -> None:
        pass

    def start(self) -> None:
        pass

    ready = interrupt = start

    def call(self, unpack: object, work: bytes, trains: bool) -> bytes:
        function, *arguments = pickle.loads(work)
        if function is not run_family:
            return pickle.dumps(False)
        time.sleep(SECONDS)
        [(proposal, _)] = arguments[0]
        return pickle.dumps([Ended(proposal, Result("done", np.random.uniform(1, 2), 1, CURVES), HISTORY)])


relay.Process = Idle
