#!/usr/bin/env python3
"""Fit CatBoost and LightGBM with their defaults on two threads. Print the test error and seconds of each.

    boosting.py TABLE.csv

The table has the columns `outcome` and `test`, as `bench/tables.R` describes.
"""

from __future__ import annotations

import sys
import time

import catboost
import lightgbm
import pandas as pd

THREADS = 2


def main(path: str) -> None:
    table = pd.read_csv(path)
    is_test, outcome = table.pop("test") == 1, table.pop("outcome")
    # LightGBM refuses some characters in names.
    table = table.set_axis([f"column{at}" for at in range(table.shape[1])], axis="columns")
    factors = list(table.select_dtypes(exclude=["number", "bool"]))
    table = table.fillna(dict.fromkeys(factors, "(missing)")).astype(dict.fromkeys(factors, "category"))
    has_classes = not pd.api.types.is_numeric_dtype(outcome)

    kind = "Classifier" if has_classes else "Regressor"
    quiet = {"verbose": False, "allow_writing_files": False}
    for model in (
        getattr(catboost, f"CatBoost{kind}")(cat_features=factors, thread_count=THREADS, **quiet),
        getattr(lightgbm, f"LGBM{kind}")(n_jobs=THREADS, verbose=-1),
    ):
        start = time.perf_counter()
        model.fit(table[~is_test], outcome[~is_test])
        seconds = time.perf_counter() - start
        if has_classes:
            observed = pd.get_dummies(outcome[is_test]).reindex(columns=model.classes_, fill_value=False)
            errors = observed.to_numpy(float) - model.predict_proba(table[is_test])
        else:
            errors = outcome[is_test].to_numpy(float) - model.predict(table[is_test])
        print(((errors**2).sum() / len(errors)) ** 0.5, seconds)


if __name__ == "__main__":
    main(sys.argv[1])
