"""A specimen, a status and a qualifier are read by whole words."""

import duckdb
from support.cleaner import Cleaner, get_cleaning_error, render_template
from support.inputs import build_csv

STATUSES_BY_RANK = {
    0: [
        "Incorrect", "entered-in-error", "EnteredInError", "In Error", "CANCELED_BY_LAB", "NOT DONE", "Not valid", "X",
        "Credited", "Not corrected, cancelled", "No, cancelled",
    ],
    1: ["Prelim.", "non-final", "Not final", "not yet verified", "Unverified", "In process", "P"],
    2: [
        None, "Final", "F", "Uncorrected", "not corrected", "Final (no error)", "Final, not cancelled", "Expedited",
        "Unedited", "Appendix", "Impartial", "Correct", "Auth (Verified)", "No correction",
    ],
    3: ["Corrected", "Final-Corrected", "amended", "Edited Result - FINAL", "Modified", "C"],
}  # fmt: skip
SPECIMENS_BY_FLUID = {
    "blood": [
        "Serum, during infusion", "Serum (infection control)", "Serum pre-dialysis", "Plasma, see record", "Gold",
        "Lavender", "Light green", "SER_PLAS", "SER_PLAS_BLD", "SR_PLS", "Ser/Plas", "SER", "PLAS", "PPP", "BLD",
        "BLDA", "BLDP", "BLD.DOT", "BLD^PATIENT", "SER^Serum^HL70487", "Arterial", "Sérum", "WholeBlood", "119364003",
    ],
    "venous blood": ["Venous blood", "Blood, mixed venous", "BLDV", "BLDMV", "BLDC", "Capillary", "VEN."],
    "urine": ["URINE", "URINE_SED", "24h urine", "Urine24h", "UR", "Urinalysis"],
    "csf": ["CSF", "CSF.SPUN", "Cerebrospinal fluid"],
    None: [None, "NI", "UN", "OT", "XXX", "^PATIENT", "Unknown", "S-20240301"],
}  # fmt: skip
OTHER_FLUIDS = [
    "Cord blood", "BLDCO", "BLDCOV", "BLD^DONOR", "BLD^BPU", "PPP^CONTROL", "BLD_BONE_MAR", "BODY_FLD", "PLR_FLD",
    "DIAL_FLD", "STOOL", "Sweat", "Red cells", "Pleural fluid (24 h)", "Bloody drainage",
]  # fmt: skip


def apply_macro(macro_name, texts):
    expression = render_template("{{ lab_impute." + macro_name + "('text') }}")
    query = f"select text, {expression} from (select unnest(?) as text)"
    return dict(duckdb.connect().execute(query, [list(texts)]).fetchall())


def invert_mapping(texts_by_result):
    return {text: result for result, texts in texts_by_result.items() for text in texts}


def test_status_is_ranked_by_whole_words_and_negations():
    expected = invert_mapping(STATUSES_BY_RANK)
    assert apply_macro("rank_status", expected) == expected


def test_specimen_is_classified_by_whole_words():
    expected = invert_mapping(SPECIMENS_BY_FLUID) | {name: name.lower() for name in OTHER_FLUIDS}
    assert apply_macro("classify_specimen", expected) == expected


def test_venous_specimen_separates_only_the_gases():
    rows = [
        (analyte, value, specimen)
        for specimen, po2 in [("Arterial blood", 96), ("BLDMV", 38), ("Capillary", 60), ("Blood", 91)]
        for analyte, value in [("pO2", po2), ("K", 4), ("Taurine", 50)]
    ]
    cleaned = Cleaner(build_csv(*rows, ("Taurine", 51, None), columns="analyte, value, specimen"))
    assert cleaned.results.groupby("analyte").value.agg(list).to_dict() == {
        "po2": [96, 91],
        "po2_venous": [38, 60],
        "potassium": [4] * 4,
        "Taurine": [50] * 4 + [51],
    }


def test_bare_ph_in_test_strip_steps_needs_a_specimen():
    rows = [("pH", value) for value in (7.38, 7.41, 7.29, 6.52, 6.5)] + [("pH", 6.5, "Blood"), ("2744-1", 6.5)]
    cleaned = Cleaner(build_csv(*rows, columns="analyte, value, specimen"))
    assert cleaned.get_values("ph") == [7.38, 7.41, 7.29, 6.52, 6.5, 6.5]
    assert cleaned.rejection_reasons == ["no specimen, and typical of urine"]

    strip_results = build_csv(*(("pH", value) for value in (7, 7.5, 6.5)))
    assert "Map specimen" in get_cleaning_error(strip_results)
    assert Cleaner(strip_results, dictionary={"ph": {"specimen": "blood"}}).get_values("ph") == [7, 7.5, 6.5]


def test_one_letter_operators_and_bounds_beside_a_sentinel():
    rows = [(4, None, "E"), (2, None, "L"), (9, None, "g"), (9999999, "<0.1"), (-999, ">50"), (None, "<0.3.")]
    rows += [(None, "12.03."), ("3 L",), (99, "<2")]
    text = build_csv(*(("zed", *row) for row in rows), columns="analyte, value, text, qualifier")
    cleaned = Cleaner(text, columns={"value": ["value", "text"]})
    assert cleaned.get_values("zed") == [4, "<2", ">9", "<0.1", ">50", "<0.3", 3]
    assert cleaned.rejection_reasons == ["not a number: 12.03.", "the number contradicts its text: <2"]


def test_flags_in_the_qualifier_column_stop_the_run():
    text = build_csv(("Na", 130, "L"), ("Na", 150, "H"), columns="analyte, value, qualifier")
    assert "holds flags" in get_cleaning_error(text)


def test_mimic_gas_is_released_with_its_specimen_type():
    text = """subject_id,specimen_id,itemid,charttime,storetime,value
1,1,50821,2150-01-01 06:00,2150-01-01 07:00,38
1,1,50813,2150-01-01 06:00,2150-01-01 07:00,2
1,1,52033,2150-01-01 06:00,2150-01-01 09:00,VEN.
1,2,50821,2150-01-02 06:00,2150-01-02 07:00,96
1,2,52033,2150-01-02 06:00,2150-01-02 08:00,ART.
1,3,50821,2150-01-03 06:00,2150-01-03 07:00,91
1,3,52033,2150-01-03 06:00,2150-01-03 06:30,ART.
"""
    results = Cleaner(text, preset="mimic").results
    assert results[["analyte", "delay"]].to_numpy().tolist() == [
        ["lactate", 1],
        ["po2_venous", 3],
        ["po2", 2],
        ["po2", 1],
    ]
