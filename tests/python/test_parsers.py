"""The SQL that parses values and times, compiled once and given generated columns."""

from datetime import UTC, datetime, timedelta, timezone

import duckdb
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.cleaner import render_template


@pytest.fixture(scope="module")
def parse_numbers():
    return build_parser(render_template("{{ lab_impute.parse_numbers('raw_texts') }}"), "text")


@pytest.fixture(scope="module")
def parse_times():
    return build_parser(render_template("{{ lab_impute.parse_times('raw_texts', 'VARCHAR') }}"), "raw_time")


def build_parser(query, column):
    def parse_texts(*texts):
        connection = duckdb.connect(config={"threads": 1})
        connection.execute(f"create table raw_texts as select distinct unnest(?::varchar[]) as {column}", [list(texts)])
        return connection.sql(query).df().set_index(column).loc[list(texts)]

    return parse_texts


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=20),
    st.sampled_from([",.", ".,", " ,", "'.", "_.", "_,"]),
)
def test_numbers_round_trip_in_every_separator_convention(parse_numbers, cents, separators):
    translation = str.maketrans({",": separators[0].strip("_"), ".": separators[1]})
    assert list(parse_numbers(*(f"{cent / 100:,.2f}".translate(translation) for cent in cents)).number) == [
        cent / 100 for cent in cents
    ]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=20))
def test_floats_are_read_exactly(parse_numbers, values):
    assert list(parse_numbers(*map(repr, values)).number) == values


@given(st.lists(st.text("0123456789.,<>=e+- x'", min_size=1, max_size=7), min_size=1, max_size=30))
def test_arbitrary_text_gives_finite_number_null_or_decimal_mark_error(parse_numbers, texts):
    try:
        actual = parse_numbers(*texts).number
    except duckdb.InvalidInputException as error:
        assert "lab_impute_decimal_mark" in str(error)
    else:
        assert (actual.dropna().abs() < float("inf")).all()


def test_comparators_are_parsed_and_words_are_null(parse_numbers):
    actual = parse_numbers(
        "<0.1", "LESS THAN 0.4", ">= 500", "≤.5", "GREATER THAN 10", "inf", "1e999", "hemolyzed", "1.2.3"
    )
    assert list(actual.number[:5]) == [0.1, 0.4, 500, 0.5, 10]
    assert list(actual.comparator[:5]) == ["<", "<", ">", "<", ">"]
    assert actual.number[5:].isna().all()


def test_ambiguous_separator_follows_the_column(parse_numbers):
    assert parse_numbers("1,234", "4.1").number.iloc[0] == 1234
    assert parse_numbers("1,234", "4,1").number.iloc[0] == 1.234
    assert parse_numbers("1.234", "4,1").number.iloc[0] == 1234
    with pytest.raises(duckdb.InvalidInputException, match="lab_impute_decimal_mark"):
        parse_numbers("1,234", "250")


TIME_FORMATS = [
    "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M", "%Y/%m/%d %H:%M", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M:%S",
    "%m/%d/%y %H:%M", "%d-%b-%Y %H:%M", "%d%b%Y:%H:%M:%S", "%B %d, %Y %I:%M%p", "%Y%m%d%H%M", "%Y%m%dT%H%M%S",
    "%a, %d %b %Y %H:%M:%S GMT", "%Y-%m-%dT%H:%M:%S.%fZ",
]  # fmt: skip
whole_minute_timestamps = st.datetimes(datetime(1970, 1, 1), datetime(2060, 1, 1)).map(
    lambda time: time.replace(second=0, microsecond=0)
)


@pytest.mark.parametrize("time_format", TIME_FORMATS)
@settings(max_examples=4)  # planning the query costs more than its rows, so the examples are few and long
@example([])
@given(st.lists(whole_minute_timestamps, min_size=40, max_size=60))
def test_times_round_trip_in_every_format(parse_times, time_format, timestamps):
    timestamps = [*timestamps, datetime(2024, 3, 25, 0, 5)]
    actual = parse_times(*(timestamp.strftime(time_format) for timestamp in timestamps))
    assert list(actual.output_time) == timestamps
    assert not actual.is_date_only.any()


@given(whole_minute_timestamps, st.integers(-48, 56))
def test_offsets_are_converted_to_utc(parse_times, timestamp, offset_quarter_hours):
    local = timestamp.replace(tzinfo=UTC).astimezone(timezone(timedelta(minutes=15 * offset_quarter_hours)))
    assert list(parse_times(local.isoformat(), local.strftime("%Y-%m-%d %H:%M %z")).output_time) == [
        timestamp,
        timestamp,
    ]


@pytest.mark.parametrize(
    "texts", [["01/02/2020", "03/04/2020"], ["01/02/20"], ["13/02/2020", "02/13/2020"], ["13-02-20"]]
)
def test_ambiguous_date_order_raises(parse_times, texts):
    with pytest.raises(duckdb.InvalidInputException, match="lab_impute_date_format"):
        parse_times(*texts)


def test_date_is_date_only_and_invalid_times_are_null(parse_times):
    actual = parse_times("2020-02-03", "2020-02-30", "2020-02-03 25:00", "yesterday", "2020-02-03 13:00 PM")
    assert (actual.output_time.iloc[0], actual.is_date_only.iloc[0]) == (pd.Timestamp("2020-02-03"), True)
    assert actual.output_time[1:].isna().all()
