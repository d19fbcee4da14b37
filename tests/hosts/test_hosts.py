"""C, R and Python each fit a model with one seed, and each predicts from all three files.

The table is 120 x 4 doubles, column by column: two numbers, a factor's codes and the outcome.
`HOST fit TABLE MODEL` saves a model. `HOST predict TABLE MODEL...` prints each model's predictions by
member, as doubles, row by row. R also has `transform TABLE RECIPE FORMULA`, which saves two models that
transform their columns.
"""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
from netbag_ctypes import Ensemble, view

HOSTS = {"c": [os.environ["NETBAG_C_HOST"]], "r": ["Rscript", Path(__file__).with_name("host.R")]}


def run(host, *arguments):
    return subprocess.run([*HOSTS[host], *arguments], stdout=subprocess.PIPE, check=True).stdout


class Hosts(unittest.TestCase):
    def test_every_host_fits_and_reads_the_same_bits(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        table = np.random.default_rng(1).normal(size=(120, 4))
        table[:, 2] = np.arange(120) % 3
        table[:, 3] += table[:, 0] + table[:, 2]
        table[5, 0] = table[6, 2] = table[7, 3] = np.nan
        table.T.tofile(folder / "table")
        x = view(table[:, :3], ["a", "größe %s", "town"], {2: ["x", "y", "z"]})

        fit = Ensemble.fit(x, table[:, 3], times=3, epochs=8, seed=-42)
        expected = fit.predict(x, type="members")
        self.assertTrue(np.all(expected.std(axis=0) > 0))
        fit.save(folder / "python")
        for host in HOSTS:
            run(host, "fit", folder / "table", folder / host)

        models = [folder / name for name in ("python", *HOSTS)]
        answers = {host: np.frombuffer(run(host, "predict", folder / "table", *models)) for host in HOSTS}
        answers["python"] = np.array([Ensemble.load(model).predict(x, type="members") for model in models])
        for reader, answer in answers.items():
            for model, got in zip(models, answer.reshape(3, 120, 3), strict=True):
                np.testing.assert_array_equal(got, expected, f"{reader} reading {model.name}'s model")

    def test_a_model_that_r_transforms_takes_only_prepared_columns(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        table = np.random.default_rng(1).normal(size=(120, 4))
        table.T.tofile(folder / "table")
        run("r", "transform", folder / "table", folder / "recipe", folder / "formula")
        recipe, formula = (Ensemble.load(folder / name) for name in ("recipe", "formula"))
        x = table[:, :2]
        for model, rows in [(recipe, view(x, ["a", "b"])), (recipe, x), (formula, x)]:
            self.assertRaisesRegex(Exception, "set `prepared`", model.predict, rows)
            self.assertTrue(np.isfinite(model.predict(rows, prepared=True)).all())
        self.assertRaisesRegex(Exception, "no column `exp", formula.predict, view(x, ["a", "b"]))
        np.testing.assert_array_equal(
            formula.predict(view(x, ["exp(a)", "b"])), formula.predict(x, prepared=True)
        )
