"""Optuna over scikit-learn's MLP for a fixed time. Usage: optuna_mlp.py FOLDS.npz SECONDS SEED.

Runs one trial on each core, with Optuna's own sampler and pruner. Prints the trials begun and the best score.
"""

import os
import sys
import tempfile
import time
from multiprocessing import Process

BEGUN = time.time()
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402
import optuna  # noqa: E402
import protocol  # noqa: E402
from optuna.storages.journal import JournalFileBackend, JournalStorage  # noqa: E402


def search(path, folds, deadline, seed):
    def objective(trial):
        widths = [2 ** trial.suggest_int(name, 4, 7) for name in ("width_1", "width_2")]
        rate, curves = trial.suggest_float("learning_rate", 1e-4, 1e-2, log=True), []
        for step, fold in enumerate(folds):
            curves.append(protocol.mlp_curve(protocol.mlp(widths, rate), fold, 100))
            trial.report(score := float(np.mean(curves, axis=0).min()), step)
            if trial.should_prune() or time.time() > deadline:
                raise optuna.TrialPruned
        return score

    study(path, seed).optimize(objective, timeout=deadline - time.time())


def study(path, seed=None):
    storage, sampler = JournalStorage(JournalFileBackend(path)), optuna.samplers.TPESampler(seed=seed)
    return optuna.create_study(storage=storage, sampler=sampler, study_name="mlp", load_if_exists=True)


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    arrays = list(np.load(sys.argv[1]).values())
    folds = [arrays[start : start + 4] for start in range(0, len(arrays), 4)]
    with tempfile.TemporaryDirectory() as folder:
        path, deadline = f"{folder}/journal", BEGUN + float(sys.argv[2])
        study(path)
        seeds = [100 * int(sys.argv[3]) + core for core in range(os.cpu_count())]
        processes = [Process(target=search, args=(path, folds, deadline, seed)) for seed in seeds]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
        print(len(study(path).trials), study(path).best_value)
