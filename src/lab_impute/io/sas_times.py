"""SAS stores a date as days since 1960, a datetime as seconds since 1960, and a time as seconds.

Each function takes an SQL expression of type double, and returns SQL. A number that is out of range gives null.
"""


def render_sas_date(days: str) -> str:
    return f"try(date '1960-01-01' + floor({days})::integer)"


def render_sas_datetime(seconds: str) -> str:
    return f"try(timestamp '1960-01-01' + to_microseconds(round({seconds} * 1e6)::bigint))"


def render_sas_time(seconds: str) -> str:
    """As text, such as 05:30:00. A SAS time can also be a duration, so it may be negative or exceed 24 hours."""
    return f"try(to_microseconds(round({seconds} * 1e6)::bigint))::varchar"
