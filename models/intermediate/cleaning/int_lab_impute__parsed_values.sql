-- Parses each distinct raw value of the included analytes into a number, a qualifier and a status, or rejects it.

{# A 32-bit float of a censoring limit differs from the limit's text by up to about a tenth of this. #}
{% set ratio_tolerance = '1e-6' %}

with input as (
    select {{ lab_impute.get_value_key_columns() | join(', ') }}, count(*) as input_row_count
    from {{ ref('stg_lab_impute__input') }}
    group by all
),

distinct_raw_values as (
    select
        {{ lab_impute.alias_raw_columns(lab_impute.get_value_key_columns()) }},
        input.input_row_count,
        mappings.analyte,
        mappings.source_unit,
        mappings.is_assumed_unit_ruled_out,
        mappings.implied_unit,
        mappings.detection_limit,
        mappings.blood_range,
        -- Cast through text, so that a 32-bit 2.2 becomes 2.2 and not 2.2000000477.
        try_cast(raw_value::varchar as double) as cast_number,
        if(isnan(cast_number), null, raw_value::varchar) as text,
        case
            when raw_reader_reason_code is not null then raw_reader_reason_code
            when mappings.analyte is null then 'missing_analyte'
        end as row_reason_code
    from input
    inner join {{ ref('int_lab_impute__analyte_mappings') }} as mappings
        on {{ lab_impute.match_raw_columns('mappings', lab_impute.get_analyte_key_columns()) }}
    where mappings.exclusion_code is null
),

texts_to_parse as (
    select distinct unnest([if(raw_has_numeric_type, null, text), raw_value_text, raw_comment]) as raw_text
    from distinct_raw_values
    where row_reason_code is null
),

-- A censoring limit can end a sentence, as in "<0.03.". Without a comparator, "12.03." could be a date.
trimmed_texts as (
    select raw_text, regexp_replace(raw_text, '^([^\d.,+-]+\d*[.,]\d+)\.$', '\1') as text
    from texts_to_parse
    where raw_text is not null
),

parsed_texts as (
    {{ lab_impute.parse_numbers('trimmed_texts', lab_impute.get_stored_conventions().get('decimal_mark')) }}
),

-- L, G and E are i2b2's operators. They count only here, since beside a number L is a flag.
parsed_qualifiers as (
    select raw_qualifier, {{ lab_impute.normalize_comparator('raw_qualifier') }} as stated_comparator
    from (select distinct raw_qualifier from distinct_raw_values)
    where regexp_full_match(raw_qualifier, '(?i){{ lab_impute.get_comparator_pattern() }}|[lge]')
),

parsed_rows as (
    select
        distinct_raw_values.*,
        stated_comparator,
        parsed_value.has_abnormal_flag,
        if(raw_has_numeric_type, if(isfinite(cast_number), cast_number, null), parsed_value.number) as value_number,
        -- MIMIC replaces some values with underscores.
        value_number is null and not regexp_matches(coalesce(distinct_raw_values.text, ''), '[^_]') as is_blank,
        -- A censoring limit that another field states. A comment may be only advice, so it counts only if the value is
        -- blank or is that same limit.
        case
            when parsed_value.comparator is null and parsed_value_text.comparator is not null then parsed_value_text
            when parsed_comment.comparator is null or parsed_comment.number is null then null
            when is_blank then parsed_comment
            when
                parsed_comment.number = value_number
                and coalesce(lower(parsed_comment.suffix) = lower(source_unit), true)
                then parsed_comment
        end as censoring_limit,
        coalesce(censoring_limit['number'], value_number) as number,
        coalesce(censoring_limit['comparator'], parsed_value.comparator) as comparator,
        if(censoring_limit is null, parsed_value.suffix, censoring_limit['suffix']) as suffix,
        -- For a censored result, sources store the limit, zero, a fraction such as half, or the next value beyond it.
        -- Others store a run of nines.
        coalesce(
            value_number / nullif(censoring_limit['number'], 0)
            between if(censoring_limit['comparator'] = '<', 0, 1) - {{ ratio_tolerance }}
            and if(censoring_limit['comparator'] = '<', 1, 2) + {{ ratio_tolerance }}
            or regexp_full_match(value_number::varchar, '(-99+|9999+)\.(0|9+)'),
            true
        ) as is_consistent_with_limit
    from distinct_raw_values
    left join parsed_texts as parsed_value
        on if(raw_has_numeric_type, null, distinct_raw_values.text) = parsed_value.raw_text
    left join parsed_texts as parsed_value_text on raw_value_text = parsed_value_text.raw_text
    left join parsed_texts as parsed_comment on raw_comment = parsed_comment.raw_text
    left join parsed_qualifiers using (raw_qualifier)
)

select
    {{ lab_impute.generate_raw_id(lab_impute.get_value_key_columns()) }} as raw_value_id,
    columns('^raw_'),
    input_row_count,
    analyte,
    if(is_assumed_unit_ruled_out and suffix is null, implied_unit, source_unit) as source_unit,
    is_assumed_unit_ruled_out and suffix is null and implied_unit is not null as is_unit_implied,
    if(is_blank, coalesce(raw_comment, text), text) as text,
    if(row_reason_code is null, number, null) as number,
    if(number is null, null, suffix) as suffix,
    coalesce(comparator, nullif(stated_comparator, '=')) as qualifier,
    {{ lab_impute.rank_status('raw_status') }} as status_rank,
    row_reason_code is null as is_valid_row,
    has_abnormal_flag is true as has_abnormal_flag,
    censoring_limit is not null as is_censored_by_other_field,
    case
        when row_reason_code is not null then row_reason_code
        when status_rank = 0 then 'cancelled_status'
        when raw_unsupported_value_field is not null then 'unsupported_value_field'
        when number is null then null
        when raw_qualifier is not null and stated_comparator is null then 'unknown_qualifier'
        when comparator != nullif(stated_comparator, '=') then 'contradictory_qualifier'
        when not is_consistent_with_limit then 'contradictory_value_text'
        when
            is_assumed_unit_ruled_out and suffix is null
            and (implied_unit is null or (number > 0 and number < detection_limit))
            then 'unit_ruled_out_by_code'
        -- A blood gas analyzer gives two decimals or more, and a urine test strip one.
        when number not between blood_range[1] and blood_range[2] and number = round(number, 1)
            then 'ambiguous_specimen'
    end as reason_code
from parsed_rows
