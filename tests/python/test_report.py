"""The HTML report, in a browser where one is on PATH."""

import re
import shutil

import duckdb
import pytest
from playwright.sync_api import sync_playwright
from support.browsers import ChromiumPage, start_firefox
from support.inputs import build_labs, build_series_rows, generate_labs

from lab_impute.cli import main
from lab_impute.datasets import build_raw_extract, generate_sparse_cohort
from lab_impute.report import formatting
from lab_impute.settings import ALL_METHODS

MARKUP_ANALYTE_NAME = '<script>alert(1)</script> "$x^$'
BROWSER_COMMANDS = {
    "chromium": ["chromium", "chromium-browser", "google-chrome"],
    "firefox": ["firefox-esr", "firefox"],
}
WIDTHS = [1280, 950, 375]


def write_project_report(project):
    assert main(["report", "--db", str(project.database_path)]) == 0
    return project.database_path.with_suffix(".html")


@pytest.fixture(scope="module")
def backtest_project(module_project):
    labs = build_raw_extract(generate_sparse_cohort(120)).to_pandas()
    analytes = ["sodium", "chloride", "creatinine", "bun", "mcv", "troponin_t", "ferritin"]
    labs = labs[labs.analyte.isin(analytes)].replace({"bun": MARKUP_ANALYTE_NAME}).reset_index(drop=True)
    labs.loc[0, "value"] = "see note on Jane"
    module_project.run(
        labs, method="joint_gp", compare=["linear", "mean", "similarity"], grid_hours=24, scores=["kdigo"]
    )
    return module_project


@pytest.fixture(scope="module")
def report_path(backtest_project):
    return write_project_report(backtest_project)


def find_browser(name):
    return next(filter(None, map(shutil.which, BROWSER_COMMANDS[name])), None) or pytest.skip(f"{name} is not on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_browser("chromium"))


@pytest.fixture(scope="module", params=BROWSER_COMMANDS)
def any_page(request, tmp_path_factory):
    """A page of each browser, with the interface of support/browsers.py."""
    if request.param == "chromium":
        yield ChromiumPage(request.getfixturevalue("browser").new_page())
    else:
        with start_firefox(find_browser("firefox"), tmp_path_factory.mktemp("firefox")) as firefox_page:
            yield firefox_page


@pytest.fixture
def page(browser, report_path):
    """The opened report. On teardown, checks that it made no other request and logged no error."""
    page, report_url, requests, browser_events = browser.new_page(), report_path.as_uri(), [], []
    page.on("request", lambda request: requests.append(request.url))
    for event in ("dialog", "pageerror", "console"):
        page.on(event, lambda payload: browser_events.append(payload))
    page.goto(report_url)
    yield page
    page.close()
    assert {url for url in requests if not url.startswith("data:")} == {report_url}
    assert browser_events == []


def get_column_texts(page, column_number):
    return page.locator(f".analyte-row > :nth-child({column_number})").all_inner_texts()


def test_overview_matches_tables(page, backtest_project, report_path):
    reliability = backtest_project.read_table("reliability")
    with_metrics = reliability.dropna(subset="coverage")
    reliable_count = (reliability.verdict == "reliable").sum()
    headline = f"Estimates are reliable for {reliable_count} of the 6 analytes that could be judged"
    assert reliable_count > 0
    assert page.inner_text("#verdict") == headline
    assert f"rest on {with_metrics.n.sum():,} results" in page.inner_text(".lead")
    assert (
        f"intervals held {with_metrics.coverage @ with_metrics.n / with_metrics.n.sum():.0%} of them"
        in page.inner_text(".lead")
    )
    assert page.locator("#verdict-groups .unknown a").all_inner_texts() == ["Ferritin"]
    assert "read as censored" in page.inner_text("#input-summary")
    assert "not a number" in page.inner_text("#input-summary")
    assert MARKUP_ANALYTE_NAME in get_column_texts(page, 1)
    assert page.locator("script").count() == 1
    assert not re.search(r"P0000|E0000|210\d-\d\d|Jane", report_path.read_text(encoding="utf-8"))


def test_untested_shares_and_fallbacks_match_tables(page, backtest_project):
    reliability = backtest_project.read_table("reliability").set_index("analyte")
    for table, label in formatting.ESTIMATE_TABLE_LABELS.items():
        counts = reliability[f"{table}_estimates"]
        share = (counts * reliability[f"{table}_untested_share"]).sum() / counts.sum()
        assert re.search(f"{share:.0%} of (the real estimates|those) {label}", page.inner_text(".lead"))
    assert dict(zip(get_column_texts(page, 1), get_column_texts(page, 11), strict=True))["Ferritin"] == "100%"
    column_index = page.locator("#mae_rank th").all_inner_texts().index("A whole collection")
    notes = {
        row.locator("td").first.inner_text(): row.locator("td").nth(column_index).locator(".fallback").all_inner_texts()
        for row in page.locator("#mae_rank .other-method").all()
    }
    assert notes == {"similarity": ["100% by linear"], "linear": [], "mean": []}


def test_bounds_and_single_results_have_no_median(project):
    rows = build_series_rows("P", "ethanol", ["<10", "<10", "<10"]) + build_series_rows("P", "sodium", ["140"])
    project.run(build_labs(*rows))
    text = " ".join(write_project_report(project).read_text(encoding="utf-8").split())
    assert "It has 3 results, all of them only a bound, most often &lt;10 mg/dL." in text
    assert "Its one result is 140 mmol/L." in text
    assert "median is" not in text


def test_backtest_and_report_use_series_own_reference_range(project):
    """Every other encounter has a range of its own with no upper end, below which most sodium results lie."""
    labs = generate_labs(40, analytes=["sodium"])
    own_range_encounters = labs.encounter_id.unique()[::2]
    labs["reference_low"] = labs.encounter_id.isin(own_range_encounters).map({True: 142.0, False: None})
    project.run(labs, method="gp", compare=["locf"])
    cells = project.read_table("backtest").query("method == 'gp'")
    has_own_range = cells.encounter_id.isin(own_range_encounters)
    low_thresholds = has_own_range.map({True: 142, False: 135})
    assert list(cells.is_below) == list(cells.truth < low_thresholds)
    assert cells.is_above.isna().equals(has_own_range)
    is_last_value_wrong = ((cells.last_value < low_thresholds) != cells.is_below)[cells.p_below.notna()]
    bins = project.read_table("calibration").query("method == 'gp' and side == 'below' and analyte == 'overall'")
    assert bins.brier_of_last_value @ bins.n == pytest.approx(is_last_value_wrong.sum())
    text = " ".join(write_project_report(project).read_text(encoding="utf-8").split())
    assert "In 20 series, abnormal means outside the reference range that the input gives" in text
    assert "In any other, it means below 135 or above 145." in text


def list_visible_texts(any_page, selector):
    elements = f"[...document.querySelectorAll({selector!r})]"
    return any_page.evaluate(f"{elements}.filter(node => node.checkVisibility()).map(node => node.innerText.trim())")


def test_header_click_sorts_analytes(any_page, backtest_project, report_path):
    def sort_by_column(number):
        any_page.click(f"#analytes > thead th:nth-child({number}) button")
        return list_visible_texts(any_page, f".analyte-row > :nth-child({number})")

    any_page.open(report_path.as_uri())
    scored_counts = [f"{n:,}" for n in sorted(backtest_project.read_table("reliability").n, reverse=True)]
    assert sort_by_column(8) == scored_counts
    assert sort_by_column(8) == scored_counts[::-1]
    assert list_visible_texts(any_page, "th[aria-sort=ascending]") == ["Results tested"]
    for is_descending in (True, False):
        *gains, missing_gain = sort_by_column(5)
        assert gains == sorted(gains, key=lambda gain: int(gain[:-1]), reverse=is_descending)
        assert missing_gain == formatting.MISSING_TEXT
    assert sort_by_column(1)[1:4] == ["Chloride", "Creatinine", "Ferritin"]


def test_links_expand_their_analyte_also_after_reload(any_page, report_path):
    any_page.open(report_path.as_uri())
    assert any_page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
    any_page.click("#unrecognized a")
    assert list_visible_texts(any_page, ".expanded .analyte-row th") == [MARKUP_ANALYTE_NAME]
    any_page.open(any_page.evaluate("location.href"))
    assert list_visible_texts(any_page, ".expanded .analyte-row th") == [MARKUP_ANALYTE_NAME]
    assert "It was not recognised" in list_visible_texts(any_page, ".detail")[0]


@pytest.mark.parametrize("width", WIDTHS)
def test_page_fits_width_and_names_hidden_columns(any_page, report_path, width):
    any_page.open(report_path.as_uri() + "#analyte-1", width)
    assert any_page.evaluate("innerWidth") == width
    assert any_page.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth") == 0
    has_hidden_columns = len(list_visible_texts(any_page, "#analytes > thead th")) < 11
    assert bool(list_visible_texts(any_page, "#hidden-columns-hint")) == has_hidden_columns == (width < 1280)


@pytest.mark.parametrize("width", WIDTHS)
def test_sticky_heading_leaves_linked_and_focused_rows_visible(any_page, report_path, width):
    def get_box(selector):
        return any_page.evaluate(f"document.querySelector({selector!r}).getBoundingClientRect().toJSON()")

    def assert_is_below_heading(selector):
        heading = get_box("#analytes > thead th")
        assert heading["top"] == pytest.approx(0, abs=1)
        assert get_box(selector)["top"] >= heading["bottom"] - 1

    any_page.open(report_path.as_uri(), width, height=240)
    any_page.click("#verdict-groups a[href='#analyte-7']")
    assert_is_below_heading("#analyte-7 button")
    any_page.click("#analyte-7 button")
    # The previous row is then inside the window, but under the heading.
    any_page.evaluate(f"scrollBy(0, {get_box('#analyte-6 button')['top'] - 2})")
    any_page.press_shift_tab()
    assert_is_below_heading("#analyte-6 button:focus")


def test_analyte_detail_expands_and_collapses(page, backtest_project):
    visible_details, sodium = (
        page.locator(".detail:visible"),
        backtest_project.read_table("reliability").set_index("analyte").loc["sodium"],
    )
    assert visible_details.count() == 0
    page.get_by_role("button", name="Sodium").press("Enter")
    assert f"on {sodium.n} hidden results from {sodium.series} series" in visible_details.inner_text()
    assert visible_details.locator("svg").count() == 3
    assert "Days since the first collection" in visible_details.text_content()
    page.get_by_role("button", name="Sodium").click()
    assert visible_details.count() == 0
    page.get_by_role("link", name="Ferritin").click()
    assert "A verdict takes 20 hidden results" in visible_details.inner_text()
    assert visible_details.locator(".scatter").count() == 0


@pytest.mark.parametrize(
    "rows",
    [
        build_series_rows("P", "sodium", [140]),
        build_series_rows("P", "sodium", [140, 141, None, 139, 135]) + build_series_rows("P", "creatinine", [0.8] * 4),
    ],
)
def test_minimal_input_runs_every_method_and_reports_no_metrics(project, rows):
    project.run(build_labs(*rows), method="stacked", compare=ALL_METHODS, draws=2, prediction_every_hours=24)
    text = write_project_report(project).read_text(encoding="utf-8")
    assert "There is not enough data to judge" in text
    assert "nRMSD" not in text + project.read_table("summary").message.sum()
    project.run_data_tests()


def test_method_without_an_estimate_of_its_own_is_not_credited(project):
    project.run(build_labs(*build_series_rows("P", "sodium", [140, None, 139])), method="similarity")
    assert set(project.read_table("imputed").method.dropna()) == {"linear"}
    assert "could estimate none of the gaps" in write_project_report(project).read_text(encoding="utf-8")


def test_analyte_named_overall_is_distinct_from_overall_metrics(project):
    labs = generate_labs(30, analytes=["sodium", "glucose"]).replace({"glucose": "overall"})
    project.run(labs, compare=["mean"])
    for table in ("accuracy", "comparisons"):
        counts = project.read_table(table).query("mask == 'cell'").groupby("analyte").n.max()
        assert counts["overall"] == counts["sodium"] + counts["overall (analyte)"]
    assert re.findall(r"On (\d+) single results", write_project_report(project).read_text(encoding="utf-8")) == [
        str(counts[name]) for name in ("sodium", "overall (analyte)")
    ]


def test_renamed_database_without_backtest_has_report(project, labs):
    project.run(labs)
    project.database_path = project.database_path.rename(project.directory / "renamed.duckdb")
    assert "not back-tested" in write_project_report(project).read_text(encoding="utf-8")


def test_database_of_0_2_0_has_same_report(backtest_project, project):
    project.copy_database(backtest_project)
    with duckdb.connect(project.database_path) as connection:
        connection.execute(
            "alter table int_lab_impute__reliability_samples rename to int_lab_impute__trials; "
            "alter table int_lab_impute__rejections drop reason_label; "
            "alter table int_lab_impute__rejections rename input_row_count to input_rows; "
            "alter table int_lab_impute__series rename collection_count to collections; "
            "alter table int_lab_impute__collections alter collected_us type double using collected_us / 3.6e9; "
            "alter table int_lab_impute__collections rename collected_us to hours; "
            "drop table int_lab_impute__series_thresholds; "
            "alter table lab_impute__cohort drop step_code; "
            "alter table lab_impute__summary drop message_code"
        )
    assert write_project_report(project).read_bytes() == write_project_report(backtest_project).read_bytes()

    with duckdb.connect(project.database_path) as connection:
        connection.execute(
            "create or replace table lab_impute__reliability as select * exclude (imputed_estimates, "
            "imputed_untested_share, grid_estimates, grid_untested_share, gain_at_real_gaps) "
            "from lab_impute__reliability; alter table lab_impute__accuracy drop fallback_share"
        )
    text = write_project_report(project).read_text(encoding="utf-8")
    assert "100% by linear" in text
    assert "where little could be tested" in text
    assert "Untested" not in text


def test_database_of_0_1_0_has_report(backtest_project, project):
    project.copy_database(backtest_project)
    with duckdb.connect(project.database_path) as connection:
        connection.execute("drop table lab_impute__reliability; drop view lab_impute__calibration")
        connection.execute(
            "create or replace table lab_impute__accuracy as "
            "select * exclude (mae_rank, is_enough) from lab_impute__accuracy where nrmsd is not null"
        )
    text = write_project_report(project).read_text(encoding="utf-8")
    assert "An earlier release made these tables" in text
    assert "nRMSD" in text
