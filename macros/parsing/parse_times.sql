{#- Parses times.

    relation           distinct values of the column raw_time
    type               the SQL type of raw_time
    is_elapsed         the times count from a start, in lab_impute_time_unit or as hours and minutes
    stored_date_order  the stored model's `date_order`, or none

    Returns raw_time and:
    source_time     a naive timestamp on the source's own wall clock; null for an elapsed time
    offset_minutes  of that clock east of UTC, if it is stated
    output_time     what public tables show: raw_time if it is typed, and otherwise the parsed number or UTC timestamp
    time_us         microseconds since 1970 in UTC, or since the start; null if raw_time is invalid or too large
    is_date_only    it has no time of day
    is_naive        it has a time of day but no zone; null for a date or an elapsed time
    date_order      `day`, `month` or `year`, whichever comes first in a date that could be read in another order -#}
{% macro parse_times(relation, type, is_elapsed=false, stored_date_order=none) -%}
    {%- set is_elapsed = is_elapsed or lab_impute.get_setting('time_unit') -%}
    {%- if type == 'VARCHAR' and not is_elapsed -%}
        {{ lab_impute.parse_time_texts(relation, stored_date_order) }}
    {%- elif lab_impute.is_timestamp_type(type) -%}
        {%- set has_zone = 'ZONE' in type -%}
        select
            raw_time,
            case when isfinite(raw_time) then raw_time end as output_time,
            make_timestamp(epoch_us(output_time)) as naive_time,
            {{ "if(naive_time::time = '00:00', naive_time, " ~ lab_impute.convert_to_local('naive_time') ~ ')' if has_zone else 'naive_time' }} as source_time,
            {{ "date_diff('minute', naive_time, source_time)" if has_zone else 'null::bigint' }} as offset_minutes,
            epoch_us({{ 'output_time' if has_zone else lab_impute.convert_to_utc('naive_time') }}) as time_us,
            {{ type == 'DATE' }} as is_date_only,
            {{ 'null::boolean' if type == 'DATE' else not has_zone }} as is_naive,
            null::varchar as date_order
        from {{ relation }}
    {%- else -%}
        {%- do lab_impute.raise_run_error(lab_impute.get_missing_time_unit_message()) if not is_elapsed and not flags.EMPTY -%}
        {%- set unit_seconds = lab_impute.get_seconds_per_time_unit() -%}
        select
            raw_time,
            null::timestamp as source_time,
            null::bigint as offset_minutes,
            {% if type in ('VARCHAR', 'TIME', 'INTERVAL') %}
                coalesce(try_cast(raw_time::varchar as double), {{ lab_impute.parse_elapsed_seconds('raw_time::varchar') }} / {{ unit_seconds }})
            {% else %}
                raw_time
            {% endif %} as number,
            {{ lab_impute.convert_number_to_us('number') }} as time_us,
            case when time_us is not null then number end as output_time,
            false as is_date_only,
            null::boolean as is_naive,
            null::varchar as date_order
        from {{ relation }}
    {%- endif -%}
{%- endmacro %}


{#- parse_times for timestamps as text. Ambiguous dates take the field order of lab_impute_date_format, or else
    `stored_date_order`, or else the only order that fits all of them. The run stops if that order does not fit the
    other dates, or if most of the texts are numbers. -#}
{% macro parse_time_texts(relation, stored_date_order) -%}
    {%- set date_format = lab_impute.get_setting('date_format') -%}
    {%- set first_field = {'d': 'day', 'm': 'month', 'y': 'year'}.get(modules.re.findall('%-?(.)', date_format)[0]) if date_format and execute else none -%}
    with iso_times as (
        {# Most files are ISO throughout, and a cast reads those far faster than the patterns below. #}
        select
            raw_time,
            case
                when {{ not (date_format and '%d' in date_format.split('%m')[0] and date_format.startswith('%Y')) }}
                    and regexp_full_match(raw_time, '\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d+)?)?')
                    then try_cast(raw_time as timestamp)
            end as iso_time
        from {{ relation }}
    ),

    tokenized_times as (
        select
            raw_time,
            regexp_extract(
                regexp_replace(
                    regexp_replace(
                        {# ISO 8601 allows a time of only the hour. #}
                        regexp_replace(lower(raw_time), '^(\d{4}-\d\d-\d\dt\d\d)(z|[+-]\d\d:?\d\d)?$', '\1:00\2'),
                        '^(\d{8})t?(\d\d)(\d\d)(\d\d)?',
                        '\1 \2:\3:\4'
                    ),
                    '^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ',
                    ''
                ),
                '^(.*?)(?:(?:t|:|,?\s+){{ lab_impute.get_time_of_day_pattern() }})?$',
                {{ ['date'] + lab_impute.get_time_of_day_groups() }}
            ) as parts,
            regexp_replace(replace(parts['date'], 'sept ', 'sep '), '[-./, ]+', '-', 'g') as date_text
        from iso_times
        where iso_time is null
    ),

    candidate_dates as (
        select
            date_text,
            regexp_matches(date_text, '^\d\d?-\d\d?-\d{4}$') as has_century,
            case
                when regexp_matches(date_text, '^\d{4}-') then try_strptime(date_text, ['%Y-%m-%d', '%Y-%b-%d'])
                when regexp_matches(date_text, '^(1[89]|2[0-2])\d{6}$') then try_strptime(date_text, '%Y%m%d')
                when regexp_matches(date_text, '[a-z].*\d{4}$')
                    then try_strptime(date_text, ['%d-%b-%Y', '%d-%B-%Y', '%b-%d-%Y', '%B-%d-%Y', '%d%b%Y'])
                else try_strptime(date_text, ['%d-%b-%y', '%b-%d-%y', '%d%b%y'])
            end as unambiguous_date,
            if(has_century, try_strptime(date_text, '%d-%m-%Y'), try_strptime(date_text, '%d-%m-%y')) as day_first,
            if(has_century, try_strptime(date_text, '%m-%d-%Y'), try_strptime(date_text, '%m-%d-%y')) as month_first,
            {# Spreadsheets put a two-digit year last. Only with hyphens may it come first. #}
            if({{ 'year' in (first_field, stored_date_order) }} or bool_or(contains(parts.date, '-')), try_strptime(date_text, '%y-%m-%d'), null) as year_first
        from tokenized_times
        group by date_text
    ),

    field_order_evidence as (
        select
            count(coalesce(day_first, month_first, year_first)) as parsable_count,
            {% for field in ['day', 'month', 'year'] %}
                count({{ field }}_first) = parsable_count and {{ stored_date_order in (none, field) }} as fits_{{ field }}_first,
            {% endfor %}
            list_filter(
                [if(fits_day_first, 'day', null), if(fits_month_first, 'month', null), if(fits_year_first, 'year', null)],
                lambda field: field is not null
            ) as fitting_orders
        from candidate_dates
        where unambiguous_date is null
    ),

    resolved_dates as (
        select
            date_text,
            list_distinct([
                if(fits_day_first, day_first, null),
                if(fits_month_first, month_first, null),
                if(fits_year_first, year_first, null)
            ]) as possible_dates,
            case
                when unambiguous_date is null
                    then {{ lab_impute.quote_literal(first_field) if date_format else 'if(len(fitting_orders) = 1, fitting_orders[1], null)' }}
            end as date_order,
            case
                when unambiguous_date is not null then unambiguous_date
                {% if date_format %}
                    else {{ first_field ~ '_first' if first_field else 'null' }}
                {% else %}
                    when coalesce(day_first, month_first, year_first) is null then null
                    when len(possible_dates) = 1 then possible_dates[1]
                    {% if stored_date_order %}
                        when len(list_distinct([day_first, month_first, year_first])) = 1
                            then coalesce(day_first, month_first, year_first)
                    {% endif %}
                    else {% call lab_impute.raise_sql_error() %}
                        {% if stored_date_order %}
                            'The stored model was fitted on dates with the {{ stored_date_order }} first, and these do not fit that. '
                        {% else %}
                            'The dates do not show whether the day or the month comes first. '
                        {% endif %}
                        || 'Set lab_impute_date_format, for example to "%d/%m/%Y" or "%m/%d/%Y".'
                    {% endcall %}
                {% endif %}
            end as midnight
        from candidate_dates cross join field_order_evidence
    ),

    assembled_times as (
        select
            raw_time,
            date_order,
            {{ lab_impute.build_time_of_day('parts') }} as time_of_day,
            {{ lab_impute.build_offset_minutes('parts') }} as stated_offset_minutes,
            {{ 'try_strptime(raw_time, ' ~ lab_impute.quote_literal(date_format) ~ ')' if date_format and '%z' not in date_format | lower else 'null::timestamp' }} as time_by_format,
            coalesce(time_by_format, midnight::date + time_of_day) as stated_time,
            if(time_by_format is null, coalesce(parts.hour, '') = '', {{ not date_format or not modules.re.search('%-?[HITX]', date_format) }}) as is_date_only
        from tokenized_times
        left join resolved_dates using (date_text)

        union all by name

        select raw_time, iso_time as stated_time, false as is_date_only
        from iso_times
        where iso_time is not null
    )

    select
        raw_time,
        coalesce(stated_time - to_minutes(stated_offset_minutes), {{ lab_impute.convert_to_utc('stated_time') }}) as output_time,
        {% if lab_impute.get_setting('time_zone') %}
            {# An export in UTC writes a date as its local midnight, such as 05:00Z. #}
            {{ lab_impute.convert_to_local('output_time') }} as local_time,
            if(local_time::time = '00:00', date_diff('minute', stated_time, local_time), 0) as minutes_to_local_midnight,
        {% else %}
            0 as minutes_to_local_midnight,
        {% endif %}
        stated_time + to_minutes(minutes_to_local_midnight) as source_time,
        stated_offset_minutes + minutes_to_local_midnight as offset_minutes,
        date_order,
        epoch_us(output_time) as time_us,
        is_date_only,
        if(is_date_only or output_time is null, null, stated_offset_minutes is null) as is_naive
    from assembled_times
    cross join (
        select 2 * count(try_cast(raw_time as double)) > (select count(*) from iso_times) as are_mostly_numbers
        from assembled_times
        where stated_time is null
    ) as unparsed_times
    where if(are_mostly_numbers, {{ lab_impute.raise_sql_error(lab_impute.quote_literal(lab_impute.get_missing_time_unit_message())) }}, true)
{%- endmacro %}
