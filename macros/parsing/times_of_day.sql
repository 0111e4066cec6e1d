{#- Times of day and elapsed times, as text. -#}

{#- A regular expression for a lower-case time of day with an optional zone. get_time_of_day_groups names its groups. -#}
{% macro get_time_of_day_pattern() -%}
    (\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?)?)?\s*(?:([ap])\.?m\.?)?\s*(z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?
{%- endmacro %}


{% macro get_time_of_day_groups() -%}
    {{ return(['hour', 'minute', 'second', 'meridiem', 'utc', 'sign', 'offset_hours', 'offset_minutes']) }}
{%- endmacro %}


{#- SQL for the TIME in `parts`, a struct of the pattern's groups. Midnight if they are empty, and null if invalid. -#}
{% macro build_time_of_day(parts) -%}
    try_cast(concat_ws(
        ':',
        case
            when coalesce({{ parts }}.meridiem, '') = '' then coalesce(try_cast({{ parts }}.hour as integer), 0)
            when try_cast({{ parts }}.hour as integer) <= 12
                then try_cast({{ parts }}.hour as integer) % 12 + if({{ parts }}.meridiem = 'p', 12, 0)
            {# An invalid hour makes the cast fail for 13:00 PM. concat_ws would skip a null. #}
            else 99
        end,
        coalesce(nullif({{ parts }}.minute, ''), '00'),
        coalesce(nullif(replace({{ parts }}.second, ',', '.'), ''), '00')
    ) as time)
{%- endmacro %}


{#- SQL for the minutes east of UTC in `parts`, a struct of the pattern's groups. Null if they state no zone. -#}
{% macro build_offset_minutes(parts) -%}
    case
        when {{ parts }}.sign != ''
            then if({{ parts }}.sign = '-', -1, 1) * (
                try_cast({{ parts }}.offset_hours as integer) * 60
                + coalesce(try_cast({{ parts }}.offset_minutes as integer), 0)
            )
        when {{ parts }}.utc != '' then 0
    end
{%- endmacro %}


{#- SQL for the seconds in `text` such as 47:05, -0:30:15 or pandas' "1 days 23:05:00". Null for any other text. -#}
{% macro parse_elapsed_seconds(text) -%}
    list_transform(
        [regexp_extract(
            {{ text }},
            '^(?:(-?\d+) days?,? ?)?(?:([+-]?)(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?)?$',
            ['days', 'sign', 'hours', 'minutes', 'seconds']
        )],
        lambda parts: if(parts.days || parts.hours = '', null, 1) * (
            86400 * coalesce(try_cast(parts.days as double), 0) + if(parts.sign = '-', -1, 1) * (
                3600 * coalesce(try_cast(parts.hours as double), 0)
                + 60 * coalesce(try_cast(parts.minutes as double), 0)
                + coalesce(try_cast(parts.seconds as double), 0)
            )
        )
    )[1]
{%- endmacro %}


{#- Parses the column collected_time: 05:30, 530, 5:30 AM, or a time on a spreadsheet's epoch date.

    relation  distinct values of the text column raw_time

    Returns raw_time, time_of_day (null if invalid) and offset_minutes (east of UTC; null if not stated). -#}
{% macro parse_times_of_day(relation) -%}
    select
        raw_time,
        if(parts.hour = '', null, {{ lab_impute.build_time_of_day('parts') }}) as time_of_day,
        {{ lab_impute.build_offset_minutes('parts') }} as offset_minutes
    from (
        select
            raw_time,
            regexp_replace(lower(raw_time), '^(\d{1,4})\.0$', '\1') as text,
            case
                when regexp_full_match(text, '\d{1,4}') then regexp_replace(lpad(text, 4, '0'), '(..)(..)', '\1:\2')
                else regexp_replace(text, '^(\d\d)(\d\d)(\d\d)$', '\1:\2:\3')
            end as text_with_colons,
            regexp_extract(
                text_with_colons,
                '(?:^|t|\s){{ lab_impute.get_time_of_day_pattern() }}$',
                {{ lab_impute.get_time_of_day_groups() }}
            ) as parts
        from {{ relation }}
    )
{%- endmacro %}
