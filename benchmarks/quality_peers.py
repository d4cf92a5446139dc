"""Train one peer with its defaults, and write its test predictions as `kexp run` would.

It runs in the peers' own environment, started by quality.py.
"""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd


def catboost(x: pd.DataFrame, regression: bool, seed: int) -> Any:
    from catboost import CatBoostClassifier, CatBoostRegressor

    model = CatBoostRegressor if regression else CatBoostClassifier
    categories = list(x.select_dtypes("category"))
    return model(cat_features=categories, random_seed=seed, verbose=False, allow_writing_files=False)


def realmlp(x: pd.DataFrame, regression: bool, seed: int) -> Any:
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    if regression:
        return RealMLP_TD_Regressor(random_state=seed, device="cpu")
    # Its defaults aim at accuracy, but it is scored on its probabilities.
    return RealMLP_TD_Classifier(random_state=seed, device="cpu", val_metric_name="cross_entropy", use_ls=False)


PEERS = {"catboost": catboost, "realmlp": realmlp}


def features(rows: pd.DataFrame, train: pd.DataFrame, peer: str) -> pd.DataFrame:
    """Text becomes categories, of which missing is one. RealMLP refuses gaps in numbers: it gets medians."""
    text = train.select_dtypes(exclude="number").columns
    rows = rows.fillna(dict.fromkeys(text, "(missing)")).astype(dict.fromkeys(text, "category"))
    return rows.fillna(train.median(numeric_only=True)) if peer == "realmlp" else rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("train", type=pd.read_csv)
    parser.add_argument("--test-data", type=pd.read_csv, required=True)
    parser.add_argument("--target", required=True)
    parser.add_argument("--kind", choices=("regression", "classification"), required=True)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    given = parser.parse_args()

    y, truth, regression = (
        given.train.pop(given.target),
        given.test_data.pop(given.target),
        given.kind == "regression",
    )
    x, x_test = (features(rows, given.train, given.peer) for rows in (given.train, given.test_data))
    model = PEERS[given.peer](x, regression, given.seed)
    model.fit(x, y.to_numpy())
    if regression:
        predicted = pd.DataFrame({"prediction": model.predict(x_test)})
    else:
        predicted = pd.DataFrame(model.predict_proba(x_test), columns=model.classes_).add_prefix("p_")
    given.out.mkdir()
    predicted.assign(truth=truth).to_csv(given.out / "test.csv", index=False)


if __name__ == "__main__":
    main()
