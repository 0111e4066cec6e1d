"""The docs' regression on the draws, against statsmodels' own pooling."""

import re

import duckdb
import numpy as np
import pandas as pd
from statsmodels.imputation.bayes_mi import MI
from statsmodels.regression.linear_model import OLS
from support.cleaner import render_template
from support.project import ROOT

DRAW_COUNT, PATIENT_COUNT = 8, 50


class ReplayImputer:
    """A stub of statsmodels' imputer, whose `update` sets `data` to the next of `draws`."""

    def __init__(self, draws):
        self.remaining_draws = (rows for _, rows in draws.groupby("draw"))

    def update(self):
        self.data = next(self.remaining_draws)


def test_documented_regression_matches_statsmodels_pooling(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    values = np.tile(rng.normal(size=(PATIENT_COUNT, 4)), (DRAW_COUNT, 1)) + rng.normal(
        0, 0.4, (DRAW_COUNT * PATIENT_COUNT, 4)
    )
    draws = pd.DataFrame(values, columns=["creatinine", "hemoglobin", "sodium", "bun"])
    draws = draws.assign(
        draw=draws.index // PATIENT_COUNT, patient_id=draws.index % PATIENT_COUNT, encounter_id=None, collected_at=0
    )
    pool_sql = render_template(
        "{{ lab_impute.pool('query_table(per_draw)', group_by=['term'], complete_df='complete_df') }}"
    )
    with duckdb.connect("out.duckdb") as connection:
        connection.from_df(pd.concat([draws.assign(collected_at=1, bun=0.0), draws])).create("lab_impute__draws_wide")
        connection.execute(f"create macro lab_impute__pool(per_draw) as table {pool_sql}")

    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/multiple-imputation.md").read_text(), re.DOTALL)
    printed_tables = []
    exec(code, {"print": lambda rows: printed_tables.append(rows.df().set_index("term"))})

    formula = "creatinine ~ hemoglobin + sodium + bun"
    expected = MI(
        ReplayImputer(draws), OLS, lambda rows: [rows], formula=formula, burn=0, nrep=DRAW_COUNT, skip=0
    ).fit()
    actual = printed_tables[0].loc[["Intercept", "hemoglobin", "sodium", "bun"]]
    np.testing.assert_allclose(actual.estimate, expected.params, rtol=1e-9)
    np.testing.assert_allclose(actual.standard_error, expected.bse, rtol=1e-9)
