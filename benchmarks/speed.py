"""`make bench`: each part runs kexp and its peers one after another, on a machine that should be otherwise idle."""

import argparse
import importlib
import tempfile
from pathlib import Path

PARTS = ("runs", "step", "shapes", "sweeps", "scale", "commands", "cluster")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(PARTS), default=PARTS)
    parser.add_argument("--peers-python", type=Path, required=True, help="The environment with JAX and Optuna.")
    arguments = parser.parse_args()
    for part in arguments.parts:
        with tempfile.TemporaryDirectory() as scratch:
            importlib.import_module(f"benchmarks.{part}").main(Path(scratch), arguments.peers_python.absolute())
