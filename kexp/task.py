"""`Task`: a table and a builder, and the two things to do with them."""

import dataclasses
import shutil
import tempfile
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kexp.crossval.baselines import started_baselines
from kexp.crossval.problem import Problem, Recipe, pose, target_of
from kexp.data.dataset import load_dataset
from kexp.errors import within_memory
from kexp.io.folders import JOURNAL, claimed_for_run, locked
from kexp.report.progress import Display
from kexp.settings import Place, Search, Settings
from kexp.startup import cores, load_keras, without_noise
from kexp.workers.cluster import Cluster, joined
from kexp.workers.pool import Pool
from kexp.workers.processes import started_processes

if TYPE_CHECKING:
    from kexp.crossval.study import Study
    from kexp.run import Run
    from kexp.sweep import Sweep


@dataclass(frozen=True, eq=False)
class Task(Settings, Place):
    """A table, a Keras builder and the settings of their cross-validation.

    `data` is a path, a DataFrame, an `(x, y)` pair of arrays, or a function that returns one of these.
    `build` returns a compiled model; without it, the built-in model is used.
    `splitter` is a scikit-learn splitter that takes the place of `folds`.
    """

    data: Any = field(repr=False)
    _: dataclasses.KW_ONLY
    build: Any = None
    callbacks: Sequence[Any] | Callable[[], Sequence[Any]] = ()
    splitter: Any = None
    name: str | None = None
    # Set by the command line: what was typed, and when, so that a time limit covers the imports too.
    command: str | None = None
    begun: float | None = None

    @within_memory()
    def cross_validate(self, out: str | Path | None = None, *, verbose: bool = False) -> "Run":
        """Cross-validate, train the final model, and score it once on the test rows.

        Nothing is written unless `out` names a folder. An interrupted run goes on from the folds in it.
        """
        begun, display, folder = self.begun or time.monotonic(), Display(verbose), None if out is None else Path(out)
        with claimed_for_run(folder) if folder else nullcontext(), self._cluster(display) as cluster:
            problem = self._problem()
            with started_baselines(problem) as baselines:
                study = _study(problem, display)
                from kexp.crossval.remote import crew_for
                from kexp.crossval.runner import cross_validate

                if cluster:
                    cluster.hold(study)
                run = cross_validate(crew_for(study, display, cluster), baselines, begun, folder)
            if folder:
                run.write_into(folder)
        return run

    @within_memory()
    def tune(
        self, trials: int | None = None, out: str | Path | None = None, *, verbose: bool = False, **search: Any
    ) -> "Sweep":
        """Search the builder's hyperparameters; further arguments are the flags of `kexp tune`.

        Nothing is kept on disk unless `out` names a folder. The same `out` resumes or extends the sweep.
        """
        if settings := {name: search.pop(name) for name in set(search) - set(vars(Search()))}:
            return dataclasses.replace(self, **settings).tune(trials, out, verbose=verbose, **search)
        begun, display, how = self.begun or time.monotonic(), Display(verbose), Search(trials=trials, **search)
        folder = Path(tempfile.mkdtemp(prefix="kexp-") if out is None else out)
        with ExitStack() as cleanup:
            if out is None:
                cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
            with locked(folder, JOURNAL), self._pool(trials, display) as pool:
                study = _study(self._problem(), display)
                from kexp.tuning.sweeper import tune

                sweep = tune(study, how, pool, folder, display, begun)
            # A sweep with no folder of its own keeps its histories in the temporary one while it lives.
            weakref.finalize(sweep, cleanup.pop_all().close)
        return sweep

    @property
    def title(self) -> str:
        """The name given, or else that of the data's file or function."""
        if isinstance(self.data, str | Path):
            return self.name or Path(self.data).name.split(".")[0]
        return self.name or str(getattr(self.data, "__name__", "task"))

    def _cluster(self, display: Display) -> AbstractContextManager[Cluster | None]:
        if self.cluster is None:
            return nullcontext()
        return joined(self.cluster, self.jobs or self.folds * self.repeats, display)

    @contextmanager
    def _pool(self, trials: int | None, display: Display) -> Iterator[Pool]:
        most = min(filter(None, (self.jobs, trials)), default=None)
        if self.cluster is None:
            with started_processes(min(self.jobs or cores(), most or cores())) as processes:
                yield processes
        else:
            with joined(self.cluster, most, display) as cluster:
                cluster.expect_quick_calls()
                yield cluster

    def _problem(self) -> Problem:
        """The kind of task comes from the settings, or else the builder's loss, or else the target itself."""
        settings = Settings(**{each.name: getattr(self, each.name) for each in dataclasses.fields(Settings)})
        recipe = Recipe(self.title, settings, self.build, self.callbacks, self.splitter, self.command)
        dataset, kind = load_dataset(self.data, settings), self.kind
        if kind is None and self.build is not None:
            load_keras()
            from kexp.crossval.study import kind_by_loss

            kind = kind_by_loss(recipe, dataset)
        return pose(recipe, dataset, target_of(dataset, settings, kind))


def _study(problem: Problem, display: Display) -> "Study":
    """Keras is imported no sooner than this, so that a mistake in the table shows at once."""
    load_keras()
    from kexp.crossval.runner import announce
    from kexp.crossval.study import plan_study

    # XLA announces its first use, if the program imported TensorFlow before its log level could be set.
    with without_noise():
        study, built = plan_study(problem)
    announce(study, built, display)
    return study
