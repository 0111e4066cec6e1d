"""Mapping input rows to analytes, and how the settings and a stored model change that mapping."""

import pytest
from support.cleaner import Cleaner, get_cleaning_error
from support.inputs import build_csv, build_csv_rows

from lab_impute.dictionary.aliases import get_canonical_names
from lab_impute.dictionary.built_in import load_built_in_analytes
from lab_impute.io.input_schema import InputSchema
from lab_impute.io.presets import PRESETS

SPELLINGS = {
    "potassium": [
        "K+", "POTASSIUM LEVEL", "Serum potassium", "Potassium (K)", "Potassium (serum)", "P-Potassium", "50971.0",
        "Potassium [Moles/volume] in Serum or Plasma", "Potassium, Ser/Plas", "Potassium (mmol/L)", " potassium\t",
        "\uff2b", "\uff12\uff18\uff12\uff13\uff0d\uff13",
    ],
    "chloride": ["Cl-"],
    "troponin_t": ["Troponin-T", "TROPONIN T"],
    "neutrophils_percent": ["Neutrophils %", "Neutrophils (%)", "% Neutrophils"],
    "neutrophils_count": ["Neutrophils #", "Neutrophils, absolute", "Neutrophils (10^9/L)"],
}  # fmt: skip
UNMATCHED_NAMES = [
    "Potassium (CSF)",
    "Potassium (fasting)",
    "Na/K",
    "Neutrophils",
    "Troponin",
    "5097-1",
    "Creatinine kinetics",
]


def list_analytes(cleaned):
    return list(cleaned.run_query("select analyte from lab_impute__analytes").analyte)


def read_unmapped(cleaned):
    return cleaned.run_query("from lab_impute__unmapped").set_index("code")


def test_variant_spellings_match_and_different_tests_do_not():
    expected = {spelling: name for name, spellings in SPELLINGS.items() for spelling in spellings}
    cleaned = Cleaner(build_csv(("Na", "140"), *((name, None) for name in [*expected, *UNMATCHED_NAMES])))
    actual = cleaned.run_query("from int_lab_impute__analyte_mappings").set_index("raw_analyte").analyte.to_dict()
    assert actual == {"Na": "sodium"} | {key.strip(" "): name for key, name in expected.items()} | {
        name: name for name in UNMATCHED_NAMES
    }


def test_every_built_in_alias_maps_to_its_analyte():
    unambiguous = [analyte for analyte in load_built_in_analytes().values() if not analyte.count_analyte]
    expected = {
        code: analyte.name
        for analyte in unambiguous
        for code in (analyte.name, *analyte.names, *analyte.loinc, *analyte.omop)
    }
    cleaned = Cleaner(build_csv(("2951-2", "140"), *((code.upper(), None) for code in expected)))
    actual = cleaned.run_query("select lower(raw_analyte) as code, analyte from int_lab_impute__analyte_mappings")
    assert actual.set_index("code").analyte.to_dict() == expected


def test_unit_resolves_count_or_percentage():
    cleaned = Cleaner(build_csv(("Neutrophils", "62", "%"), ("Neutrophils", "4.2", "K/uL"), ("Eos", "3")))
    assert [cleaned.get_values(name) for name in ("neutrophils_percent", "neutrophils_count", "Eos")] == [
        [62],
        [4.2],
        [3],
    ]


def test_every_fraction_unit_resolves_to_the_percentage():
    units = ["8632", "8737", "9229", "9032", "8554.0", "%", "/100 WBC", "per 100 WBC"]
    rows = [("Neutrophils", 60, unit) for unit in units] + [("Neutrophils", 600, unit) for unit in ("9154", "‰")]
    cleaned = Cleaner(build_csv(*rows, ("Neutrophils", 4, "8848"), ("Neutrophils", 5, "unknown")))
    assert cleaned.results.groupby("analyte").value.agg(list).to_dict() == {
        "neutrophils_percent": [60] * 10,
        "neutrophils_count": [4],
        "Neutrophils": [5],
    }


def test_wide_table_reads_every_spelling_that_a_long_table_does():
    headers = [spelling.strip() for spellings in SPELLINGS.values() for spelling in spellings]
    schema = InputSchema(PRESETS[None], {}, analyte_codes=[*get_canonical_names(), "neutrophils"])
    assert [header for header in headers if not schema.is_analyte_header(header)] == []


def test_appended_rows_do_not_change_a_mapping_under_a_stored_model():
    rows = [("Neutrophils", 60), ("neutrophils", 61), ("Neutrophils", 4, "K/uL"), ("zed", 1), ("Zed", 2), ("Zed", 3)]
    fitted = Cleaner(build_csv(*rows))
    stored_units = dict(fitted.connection.sql("select analyte, unit from lab_impute__analytes").fetchall())
    later_rows = [("NEUTROPHILS", 62)] * 3 + [("Neutrophils", 5, "K/uL")] * 3 + [("ZED", 4)] * 3 + [("zed", 5, "mg")]
    scored = Cleaner(build_csv(*rows, *later_rows), stored_units=stored_units)
    columns = ["analyte", "value", "unit"]
    assert scored.results[columns][: len(rows)].equals(fitted.results[columns])
    assert set(scored.results.analyte) == set(stored_units) == {"Neutrophils", "neutrophils_count", "Zed"}
    assert scored.rejection_reasons == ["unit cannot be converted to a plain number: mg"]


def test_different_specimens_map_to_different_analytes():
    blood_specimens = ["Serum", "PLASMA", "Venous blood", "Ser/Plas", "Gold top", "S", "119364003", "S-20240301", None]
    rows = [("sodium", "140", specimen) for specimen in blood_specimens]
    rows += [("sodium", "60", specimen) for specimen in ("Urine", "24h urine", "UR", "CSF", "Pleural fluid", "Sweat")]
    rows += [("zed", "1", None), ("zed", "2", "Serum"), ("zed", "3", "Urine"), ("osmo", "4", "Urine")]
    text = build_csv(*rows, columns="analyte, value, specimen")
    counts = Cleaner(text).results.analyte.value_counts().to_dict()
    assert counts == {
        **{"sodium": len(blood_specimens), "urine_sodium": 3, "sodium (csf)": 1, "sodium (pleural fluid)": 1},
        **{"sodium (sweat)": 1, "zed": 2, "zed (urine)": 1, "osmo": 1},
    }
    selected = Cleaner(text, analytes=["sodium", "sodium (csf)"])
    assert list_analytes(selected) == ["sodium", "sodium (csf)"]
    assert read_unmapped(selected).results["sodium (urine)"] == 3


MIXED_INPUT = build_csv(
    *build_csv_rows("Na", [140, 141]),
    ("ALT", "30"),
    ("2947-0", "139"),
    *build_csv_rows("zed", [1, 2], "mg"),
    ("zed", "1", "g", "Q"),
)


def test_excluded_codes_and_absent_analytes_are_reported():
    cleaned = Cleaner(MIXED_INPUT, analytes=["sodium", "potasium"])
    assert list_analytes(cleaned) == ["potasium", "sodium"]
    unmapped = read_unmapped(cleaned)
    assert list(unmapped.loc["zed", ["results", "patients", "unit"]]) == [3, 2, "mg"]
    assert "lab_impute_analytes" in unmapped.reason["ALT"]
    assert "lab_impute_dictionary" in unmapped.reason["zed"]
    for expected_text in ("5 results of 3 other codes", "1 are whole-blood", "no rows of potasium."):
        assert expected_text in cleaned.summary


def test_groups_select_present_members_and_whole_blood_merges():
    assert list_analytes(Cleaner(MIXED_INPUT)) == ["alt", "sodium", "sodium_whole_blood", "zed"]
    assert list_analytes(Cleaner(MIXED_INPUT, analytes=["liver", "zed"])) == ["alt", "zed"]
    paper = Cleaner(MIXED_INPUT, analytes=["paper"], include_whole_blood=True)
    assert (len(list_analytes(paper)), paper.get_values("sodium")) == (13, [140, 141, 139])


def test_user_definition_overrides_built_in():
    rows = build_csv(("Lactate", "18"), ("50813", "2", "mmol/L"), ("2951-2", "7"), ("glucose", "5"))
    definitions = {"Lactate": {"unit": "mg/dL"}, "mine": {"codes": ["2951-2"]}, "glucose": {"unit": "mmol/L"}}
    cleaned = Cleaner(rows, analytes=definitions)
    assert [cleaned.get_values(name) for name in definitions] == [[18, 18.016], [7], [5]]
    dictionary = cleaned.run_query("from lab_impute__dictionary").set_index("analyte")
    assert list(dictionary.source[["Lactate", "mine", "albumin"]]) == ["settings", "settings", "built in"]
    assert dictionary.upper_limit.Lactate == pytest.approx(load_built_in_analytes()["lactate"].limits[1] * 9.008)


@pytest.mark.parametrize("setting", ["analytes", "dictionary"])
@pytest.mark.parametrize(("analyte", "molar_mass"), [("glucose", 180.16), ("cholesterol", 386.65)])
def test_unit_key_sets_output_unit_for_paper_and_other_analytes(setting, analyte, molar_mass):
    rows = build_csv((analyte, "5.5"), (analyte, "4", "mmol/L"), (analyte, "180", "mg/dL"), (analyte, "30"))
    cleaned = Cleaner(rows, **{setting: {analyte: {"unit": "mmol/L", "limits": [1, 25]}}})
    assert cleaned.get_values(analyte) == pytest.approx([5.5, 4, 1800 / molar_mass], rel=1e-4)
    assert set(cleaned.results.unit) == {"mmol/L"}
    expected_threshold = 10 * load_built_in_analytes()[analyte].thresholds[1] / molar_mass
    assert cleaned.run_query("from lab_impute__analytes").high_threshold[0] == pytest.approx(
        expected_threshold, rel=1e-4
    )


@pytest.mark.parametrize("group_index", [0, 1])
def test_unit_key_applies_to_every_alias_of_a_paper_group_member(group_index):
    selection = [{"BUN": {"unit": "mmol/L"}}]
    selection.insert(group_index, "paper")
    cleaned = Cleaner(build_csv(("bun", "5"), ("3094-0", "6"), ("Urea nitrogen", "7")), analytes=selection)
    assert cleaned.get_values("BUN") == [5, 6, 7]
    assert set(cleaned.results.unit) == {"mmol/L"}
    assert len(list_analytes(cleaned)) == 13


def test_paper_analyte_without_unit_key_keeps_built_in_name():
    assert Cleaner(build_csv(("X1", "140")), analytes={"Na": {"codes": ["X1"]}}).get_values("sodium") == [140]


@pytest.mark.parametrize(
    "settings",
    [
        {"analytes": ["glucose"], "units": {"glucose": "mmol/L"}},
        {"analytes": {"Glu": {"unit": "mmol/L"}}, "stored_units": {"glucose": "mg/dL"}},
    ],
    ids=["lab_impute_units", "stored model"],
)
def test_values_without_unit_convert_to_a_different_output_unit(settings):
    cleaned = Cleaner(build_csv(("glucose", "5"), ("glucose", "99", "mg/dL")), **settings)
    assert cleaned.get_values("glucose") == [90.08, 99]
    assert set(cleaned.results.unit) == {"mg/dL"}


def test_stored_model_overrides_names_and_units():
    stored_units = {"Lactate": "mg/dL", "Calcium": None, "glucose": "mg/dL", "Zed": "mg"}
    rows = [("lactate", "2", "mmol/L"), ("Calcium", "2.2"), ("Glu", "90"), ("ZED", "1", "g")]
    cleaned = Cleaner(build_csv(*rows), stored_units=stored_units, unit_system="si")
    assert [cleaned.get_values(name) for name in stored_units] == [[18.016], [2.2], [90], [1000]]

    with_extra_analyte = build_csv(*rows, ("ALT", "30"))
    assert "not fitted on alt" in get_cleaning_error(with_extra_analyte, stored_units=stored_units)
    grouped = Cleaner(with_extra_analyte, stored_units=stored_units, analytes=["liver"])
    assert list_analytes(grouped) == sorted(stored_units)
    assert read_unmapped(grouped).reason["ALT"] == "not in the stored model"
    assert "has zed in mg, not s" in get_cleaning_error(
        with_extra_analyte, stored_units=stored_units, dictionary={"zed": {"unit": "s"}}
    )


@pytest.mark.parametrize(
    ("settings", "expected_text"),
    [
        ({"dictionary": {"zed": {"limits": [3, 1]}}}, "lab_impute_dictionary cannot describe zed"),
        ({"analytes": {"zed": {"conversions": {"g": 2}}}}, "conversions but no unit"),
        ({"analytes": {"glucose": {"unit": "mmol/L", "conversions": {"mmol/l": 18}}}}, "set lab_impute_units"),
        ({"units": {"sodum": "mmol/L"}}, "lab_impute_units names sodum"),
        ({"units": {"sodium": "furlongs"}}, "cannot be converted from furlongs"),
        ({"thresholds": {"sodium": [145, 135]}}, "lab_impute_thresholds cannot hold sodium"),
        ({"thresholds": {"sodum": [1, 2]}, "analytes": ["paper"]}, "lab_impute_thresholds names sodum"),
        ({"columns": {"value": {"column": "value", "pattern": "(?=x"}}}, "pattern that is not valid"),
        ({"columns": {"value": {"column": "value", "path": "$["}}}, "path that is not valid"),
        ({"preset": "epic"}, "one of: mimic"),
        ({"columns": {"value": {"column": "x", "lookup": 3}}}, "lab_impute_columns cannot hold"),
    ],
)
def test_invalid_analyte_or_column_setting_fails(settings, expected_text):
    assert expected_text in get_cleaning_error(MIXED_INPUT, **settings)


def test_stored_model_keeps_the_fluid_of_an_unknown_analyte(project):
    def build_input(rows):
        return build_csv(*rows, columns="analyte, value, specimen")

    rows = [(name, value, fluid) for name, fluid in [("osmo", "urine"), ("zed", "serum")] for value in (3, 5, 4, 6)]
    project.run(project.write_file(build_input(rows), "labs.csv"), method="joint_gp")
    settings = {"method": "joint_gp", "refit": False, "analytes": ["osmo", "zed"]}
    project.run(
        project.write_file(build_input([*rows[:4], ("osmo", 9, "serum"), ("zed", 9, "urine")]), "labs.csv"), **settings
    )
    assert sorted(project.read_table("unmapped").code) == ["osmo (blood)", "zed (urine)"]
