"""The finished folds of a run that is not, kept so that the same `--out` goes on from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kexp.crossval.fingerprint import changes
from kexp.errors import InputError, listed
from kexp.results.folder import FORMAT, UNFINISHED, read_json, replacing, write_json
from kexp.training.recorder import Trained
from kexp.training.trainer import Member

IDENTITY = "identity.json"


@dataclass(frozen=True)
class FoldStore:
    folder: Path

    @classmethod
    def open(cls, run_folder: Path, identity: Mapping[str, Any]) -> "FoldStore":
        folder = run_folder / UNFINISHED
        file = folder / IDENTITY
        if any(folder.glob("*.npz")) and (changed := changes(read_json(file)["identity"], identity)):
            raise InputError(
                f"{run_folder} holds folds of an unfinished run that differs in {listed(changed)}. "
                "Repeat that run's command to finish it, or choose another --out."
            )
        write_json(file, {"format": FORMAT, "identity": identity})
        return cls(folder)

    @staticmethod
    def planned_epochs(run_folder: Path) -> int | None:
        """The epochs that an earlier attempt's finished folds were given."""
        folder = run_folder / UNFINISHED
        return int(read_json(folder / IDENTITY)["identity"]["epochs"]) if any(folder.glob("*.npz")) else None

    def save(self, member: Member, trained: Trained) -> None:
        arrays = {f"history/{name}": np.array(values) for name, values in trained.history.items()}
        arrays |= {"rates": np.array(trained.rates), "epochs": np.array(list(trained.weights))}
        for position, versions in enumerate(zip(trained.last, trained.final, *trained.weights.values(), strict=True)):
            arrays[f"weight/{position}"] = np.stack(versions)
        with replacing(self._file(member)) as file:
            np.savez(file, allow_pickle=False, **arrays)

    def load(self, member: Member) -> Trained | None:
        if not self._file(member).exists():
            return None
        with np.load(self._file(member), allow_pickle=False) as arrays:
            weights = [arrays[name] for name in arrays if name.startswith("weight/")]
            last, final, *by_epoch = (list(version) for version in zip(*weights, strict=True))
            history = {name[8:]: arrays[name].tolist() for name in arrays if name.startswith("history/")}
            kept = dict(zip(arrays["epochs"].tolist(), by_epoch, strict=True))
            return Trained(history, arrays["rates"].tolist(), kept, last, final)

    def _file(self, member: Member) -> Path:
        return self.folder / f"{member.folder}.npz"
