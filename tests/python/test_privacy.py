"""Text from a single input row reaches neither the report nor a log."""

import re

import pandas as pd
import pytest
from support.inputs import generate_labs

from lab_impute.cli import main

PLANTED_TEXT = "Jane Doe MRN 123"
# The planted text in any spelling, the generated ids, and the generated dates.
LEAK_PATTERN = re.compile(r"(?i)jane|mrn.?123|[PE]0000|21\d\d-\d\d")


@pytest.fixture(scope="module")
def input_csv():
    """A cohort with two custom analytes. One more row for each column has the text there, and one has it in all."""
    labs = generate_labs(8, analytes=["sodium", "potassium", "glucose"]).astype(str)
    labs = labs.replace({"potassium": "Local index", "glucose": "Local score"})
    labs["unit"] = labs.analyte.map({"Local score": "points"})
    columns = [*labs.columns, "specimen", "status", "qualifier", "available_at", "comment"]
    templates = labs.groupby("analyte").head(1).to_dict("records")
    rows = [
        template | {"collected_at": f"2101-01-{day + 1:02} 08:00", column: PLANTED_TEXT}
        for template in templates
        for day, column in enumerate(columns)
    ]
    rows += [dict.fromkeys(columns, PLANTED_TEXT), templates[0] | {"status": f"Cancelled - belongs to {PLANTED_TEXT}"}]
    return pd.concat([labs, pd.DataFrame(rows)]).to_csv(index=False)


def test_planted_text_is_not_in_report_output_or_summary(project, input_csv, capsys):
    database_flags = ["--db", str(project.database_path)]
    input_path = project.write_file(input_csv, "labs.csv")
    assert main(["run", str(input_path), "--method", "linear", "--compare", "mean", *database_flags]) == 0
    assert main(["report", *database_flags]) == 0
    analytes = project.read_table("analytes").set_index("analyte")
    assert PLANTED_TEXT in analytes.index

    report = project.database_path.with_suffix(".html").read_text(encoding="utf-8")
    texts = [report, *capsys.readouterr(), project.read_table("summary").message.sum()]
    assert [LEAK_PATTERN.findall(text) for text in texts] == [[], [], [], []]
    for expected in ("Local index", "points", f"Unnamed analyte {analytes.analyte_id[PLANTED_TEXT]}"):
        assert expected in report


def test_planted_text_is_not_in_dbt_log_or_compiled_sql(project, input_csv):
    project.run_dbt(project.write_file(input_csv, "labs.csv"), draws=2, grid_hours=2400)
    for name in ("imputed_wide", "grid_wide", "draws_wide"):
        assert "jane_doe_mrn_123" in project.read_table(name)
    compiled_sql = "".join(path.read_text() for path in (project.directory / "target").rglob("*.sql"))
    assert "cell_values" in project.log
    assert "cell_values" in compiled_sql
    assert LEAK_PATTERN.findall(project.log + compiled_sql) == []


def test_unknown_analyte_error_lists_no_name_from_the_input(project, input_csv):
    message = project.run_expecting_error(project.write_file(input_csv, "labs.csv"), fill_unmeasured=["sodum"])
    assert "not one of: sodium" in message
    assert not LEAK_PATTERN.search(message)
