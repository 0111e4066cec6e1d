"""Builds small input tables."""

import pandas as pd

from lab_impute.datasets import generate_paper_cohort

KEY = ["patient_id", "encounter_id", "collected_at", "analyte"]
START_TIME = pd.Timestamp("2024-03-14 06:00")
ROW_FIELDS = ("patient_id", "encounter_id", "hours", "analyte", "value", "unit", "available_hours")


def generate_labs(admission_count, seed=0, analytes=None):
    """Return a synthetic cohort as a long DataFrame, with the paper's 13 analytes or only `analytes`."""
    labs = generate_paper_cohort(admission_count, seed).to_pandas()
    return labs if analytes is None else labs[labs.analyte.isin(analytes)].reset_index(drop=True)


def build_labs(*rows, columns=ROW_FIELDS):
    """Return a long DataFrame of `rows`, each a tuple of the first fields of `columns`.

    `hours` and `available_hours` count from START_TIME, and become `collected_at` and `available_at`.
    """
    labs = pd.DataFrame([dict(zip(columns, row, strict=False)) for row in rows])
    for hours_column, time_column in [("hours", "collected_at"), ("available_hours", "available_at")]:
        if hours_column in labs:
            labs[time_column] = START_TIME + pd.to_timedelta(labs.pop(hours_column), unit="h")
    return labs


def build_series_rows(patient, analyte, values, encounter="E", interval_hours=12):
    """Return rows for `build_labs`: one for each of `values`, `interval_hours` apart."""
    return [(patient, encounter, interval_hours * step, analyte, value) for step, value in enumerate(values)]


def build_csv(*rows, columns="analyte, value, unit, patient_id"):
    """Return CSV text of `rows`. By default the patient is P, and each row is at 06:10 on the next day."""
    labs = pd.DataFrame([dict(zip(columns.split(", "), row, strict=False)) for row in rows], dtype=object)
    daily_times = pd.Series(pd.date_range("2024-03-01 06:10", periods=len(rows)).astype(str))
    labs["patient_id"] = labs.get("patient_id", pd.Series("P", labs.index)).fillna("P")
    labs["collected_at"] = labs.get("collected_at", daily_times)
    return labs.to_csv(index=False)


def build_csv_rows(analyte, values, unit=None, patient="P"):
    """Return rows for `build_csv`: one for each of `values`."""
    return [(analyte, value, unit, patient) for value in values]


def write_input_file(directory, content, file_name=None):
    """Write a DataFrame as Parquet, or text or bytes unchanged, and return the path."""
    if isinstance(content, pd.DataFrame):
        path = directory / (file_name or "labs.parquet")
        content.to_parquet(path, index=False)
    else:
        path = directory / (file_name or "labs.csv")
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
