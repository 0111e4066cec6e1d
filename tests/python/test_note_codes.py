"""The `note_code` of the imputed tables."""

import json

from support.inputs import build_labs, build_series_rows
from support.project import ROOT

from lab_impute.drivers.templates import RenderContext, load_templates
from lab_impute.methods import notes


def test_each_note_has_its_code(project):
    duplicate = build_series_rows("P", "sodium", [140])
    rows = [*build_series_rows("P", "sodium", [140, None, None]), *duplicate, *build_series_rows("Q", "potassium", [4])]
    project.run(build_labs(*rows), max_gap_hours=12)
    cells = project.read_table("imputed").query("patient_id == 'P'").fillna({"note_code": ""})
    assert cells.groupby("analyte").note_code.agg(list).to_dict() == {
        "sodium": ["identical_duplicates", "", "exceeds_max_gap"],
        "potassium": ["never_measured_in_series"] * 3,
    }
    assert list(cells.note[cells.note_code == "exceeds_max_gap"]) == ["no measurement within 12 hours"]


def test_every_code_is_documented():
    context = RenderContext(load_templates(), {"var": {}.get})
    codes = {note.code for note in vars(notes).values() if isinstance(note, notes.Note)}
    for macro in ("get_estimate_notes", "get_merge_note_formats"):
        codes |= set(json.loads(context.render_text("{{ tojson(lab_impute." + macro + "()) }}")))
    documentation = (ROOT / "docs/tables.md").read_text(encoding="utf-8")
    assert {code for code in codes if f"| `{code}` |" not in documentation} == set()
