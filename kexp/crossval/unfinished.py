"""The finished folds of a run that is not, kept so that the same `--out` goes on from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from kexp.crossval.fingerprint import changes
from kexp.errors import InputError, listed
from kexp.io.atomic import replacing
from kexp.io.folders import FORMAT, UNFINISHED, kept_folds, read_json, reading, write_json
from kexp.training.recorder import Trained
from kexp.training.trainer import Member

IDENTITY = "identity.json"


@dataclass(frozen=True)
class FoldStore:
    folder: Path

    @classmethod
    def open(cls, run_folder: Path, identity: Mapping[str, Any]) -> "FoldStore":
        if changed := changes(_earlier_identity(run_folder), identity):
            raise InputError(
                f"{run_folder} holds folds of an unfinished run that differs in {listed(changed)}. "
                "Repeat that run's command to finish it, or choose another --out."
            )
        write_json(run_folder / UNFINISHED / IDENTITY, {"format": FORMAT, "identity": identity})
        return cls(run_folder / UNFINISHED)

    @staticmethod
    def planned_epochs(run_folder: Path) -> int | None:
        """The epochs that an earlier attempt's finished folds were given."""
        return _earlier_identity(run_folder).get("epochs")

    def save(self, member: Member, trained: Trained) -> None:
        arrays = {f"history/{name}": np.array(values) for name, values in trained.history.items()}
        arrays |= {"rates": np.array(trained.rates), "epochs": np.array(list(trained.weights))}
        kept = trained.last, trained.final or trained.last, *trained.weights.values()
        for position, versions in enumerate(zip(*kept, strict=True)):
            arrays[f"weight/{position}"] = np.stack(versions)
        with replacing(self._file(member)) as file:
            np.savez(file, allow_pickle=False, **arrays)

    def load(self, member: Member) -> Trained | None:
        """None for a fold that is missing or damaged, and so has to train again."""
        try:
            with self._file(member).open("rb") as file:
                arrays = dict(np.load(file, allow_pickle=False))
        except (OSError, EOFError, ValueError, BadZipFile):
            return None
        weights = [arrays[name] for name in arrays if name.startswith("weight/")]
        last, final, *by_epoch = (list(version) for version in zip(*weights, strict=True))
        history = {name[8:]: arrays[name].tolist() for name in arrays if name.startswith("history/")}
        kept = dict(zip(arrays["epochs"].tolist(), by_epoch, strict=True))
        return Trained(history, arrays["rates"].tolist(), kept, last, final)

    def _file(self, member: Member) -> Path:
        return self.folder / f"{member.folder}.npz"


def _earlier_identity(run_folder: Path) -> dict[str, Any]:
    """What the kept folds depend on; nothing, if there are none."""
    file = run_folder / UNFINISHED / IDENTITY
    with reading(file):
        return dict(read_json(file)["identity"]) if kept_folds(run_folder) else {}
