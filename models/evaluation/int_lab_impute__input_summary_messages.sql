-- The summary's lines about the input. They hold only counts, fixed text and the public names of analytes.

{# Typing errors cost an analyte a few results. One in ten means that a site or a period uses another unit. #}
{% set max_results_per_unit_error = 10 %}
{# True repeats of a test seldom conflict. One result in twenty means that a column which separates them is unmapped. #}
{% set max_results_per_conflict = 20 %}
{# Above this fraction of series with one collection, the encounters are probably outpatient visits. #}
{% set max_single_collection_fraction = 0.8 %}
{# Where to find an analyte's name. One whose every result is rejected is only in lab_impute__rejected. #}
{% set included_tables = 'lab_impute__analytes and lab_impute__rejected' %}
{% set count_list =
    "string_agg(format('{:,} {}', result_count::bigint, label), '; ' order by result_count desc, label)" %}

with step_counts as (
    select step_code, results as result_count from {{ ref('lab_impute__cohort') }}
),

mappings as (
    select * from {{ ref('int_lab_impute__analyte_mappings') }}
),

included_analytes as (
    select analyte, bool_or(is_name_public) as is_name_public, bool_or(is_recognized) as is_recognized
    from mappings
    where exclusion_code is null and analyte is not null
    group by analyte
),

-- A wide table's columns are all named, since the user may not expect any to be left out.
unrecognized_codes as (
    select
        code,
        any_value(results) as result_count,
        bool_or(is_wide_cell) as is_wide_cell,
        bool_or(
            (is_wide_cell and exclusion_code != 'other_specimen')
            or patients >= {{ lab_impute.get_min_patients_for_name() }}
        ) as is_name_public
    from mappings
    inner join {{ ref('lab_impute__unmapped') }} using (code)
    where exclusion_code is not null and (is_wide_cell or not is_recognized)
    group by code
),

validated_values as (
    select validated.*, has_abnormal_flag, is_censored_by_other_field
    from {{ ref('int_lab_impute__validated_values') }} as validated
    inner join {{ ref('int_lab_impute__parsed_values') }} using (raw_value_id)
),

valid_times as (
    select parsed_times.*, encounter_id is null and series_encounter_id is not null as has_assigned_encounter
    from {{ ref('int_lab_impute__parsed_times') }} as parsed_times
    inner join {{ ref('int_lab_impute__specimen_times') }} using (raw_time_id)
),

rejections as (
    select * from {{ ref('int_lab_impute__rejections') }}
),

repair_counts as (
    select
        unnest([
            'converted from another unit',
            'read as censored',
            'censored by text beside the value',
            'with a flag such as H removed'
        ]) as label,
        unnest([
            sum(input_row_count) filter (where is_converted),
            sum(input_row_count) filter (where qualifier is not null),
            sum(input_row_count) filter (where is_censored_by_other_field),
            sum(input_row_count) filter (where has_abnormal_flag)
        ]) as result_count
    from validated_values
    where value is not null
    union all
    select
        unnest([
            'at midnight read as dates only',
            'with a placeholder for available_at',
            'without an encounter_id assigned to an encounter'
        ]),
        unnest([
            sum(input_row_count) filter (where is_midnight_date),
            sum(input_row_count) filter (where has_placeholder_release),
            sum(input_row_count) filter (where has_assigned_encounter)
        ])
    from valid_times
    union all
    select 'matched by a near spelling of their name', sum(input_row_count) from mappings
    where is_inexact_match and exclusion_code is null
    union all
    select 'merged into or replaced by another', result_count from step_counts
    where step_code = 'merged'
),

rejection_counts as (
    select reason_code, reason_label as label, sum(input_row_count) as result_count from rejections
    group by all
),

unit_error_analytes as (
    select analyte, unit_error_code
    from (
        select mapped_analyte as analyte, unit_error_code, sum(input_row_count) as error_count
        from rejections
        where unit_error_code is not null
        group by all
    )
    inner join validated_values using (analyte)
    group by analyte, unit_error_code, error_count
    having {{ max_results_per_unit_error }} * error_count >= sum(input_row_count * is_number::integer)
),

-- A line that aggregates no rows has a null `message`.
lines as (
    select
        0 as position,
        'input' as topic,
        'demo_input' as message_code,
        'No input is named, so this is synthetic demo data.' as message
    where {{ not lab_impute.has_input() }}
    union all
    select
        1,
        'input',
        'input_counts',
        format(
            'Read {:,} results and rejected {:,}{}.',
            read_count, rejected_count, if(rejected_count > 0, '; lab_impute__rejected says why', '')
        )
    from (
        select
            any_value(result_count) filter (where step_code = 'read') as read_count,
            any_value(result_count) filter (where step_code = 'rejected') as rejected_count
        from step_counts
    )
    union all
    select 2, 'input', 'rejection_counts', 'Rejected: ' || {{ count_list }} || '.'
    from rejection_counts
    union all
    select 3, 'input', 'repair_counts', 'Repaired: ' || {{ count_list }} || '.'
    from repair_counts
    where result_count > 0
    union all
    select
        4,
        'input',
        'excluded_analytes',
        format(
            'Excluded {:,} results of {:,} other code{}; lab_impute__unmapped lists them.',
            sum(input_row_count)::bigint, count(distinct code), if(count(distinct code) = 1, '', 's')
        )
    from mappings
    where exclusion_code is not null
    union all
    select
        5,
        'warning',
        'excluded_whole_blood',
        format(
            'Of those, {:,} are whole-blood assays. Set lab_impute_include_whole_blood: true to use them.', result_count
        )
    from step_counts
    where step_code = 'excluded_whole_blood' and result_count > 0
    union all
    select
        6,
        'input',
        if(is_wide_cell, 'excluded_columns', 'unrecognized_codes'),
        if(is_wide_cell, 'Columns not read: ', 'Not recognised, and excluded: ')
        || if(
            is_wide_cell,
            {{ lab_impute.list_analyte_names('code', 'is_name_public', 'lab_impute__unmapped') }},
            {{ lab_impute.list_frequent_analyte_names(
                'code', 'is_name_public', 'lab_impute__unmapped', 'result_count'
            ) }}
        )
        || '. To read one, ' || if(is_wide_cell, 'list it in lab_impute_analytes or', 'give its code in')
        || ' lab_impute_dictionary.'
    from unrecognized_codes
    group by is_wide_cell
    union all
    select
        7,
        'input',
        'unrecognized_analytes',
        'Not recognised, and read under their own names: '
        || {{ lab_impute.list_analyte_names('analyte', 'is_name_public', included_tables) }}
        || '. lab_impute_dictionary can give them limits, or add them to a built-in analyte.'
    from included_analytes
    where not is_recognized
    union all
    select
        8,
        'warning',
        'absent_analytes',
        'The input has no rows of '
        || {{ lab_impute.list_analyte_names('analyte', 'is_name_public', 'lab_impute__analytes') }}
        || '. Check the spelling, or give the codes in lab_impute_dictionary.'
    from {{ ref('stg_lab_impute__dictionary') }}
    anti join mappings using (analyte)
    where exclusion_code is null and (is_required or label is null)
    union all
    select
        9,
        'warning',
        unit_error_code,
        'Many results of ' || {{ lab_impute.list_analyte_names('analyte', 'is_name_public', 'lab_impute__rejected') }}
        || case unit_error_code
            when 'unit_ruled_out_by_code'
                then ' have no unit, and a code that rules out the usual one. Set lab_impute_units.'
            when 'ambiguous_specimen'
                then ' have no specimen and are typical of urine. Map specimen in lab_impute_columns.'
            when 'ambiguous_unit'
                then ' have no unit, while others state another. Fill the unit column, or set lab_impute_units.'
            when 'implausible_without_unit'
                then ' have no unit and seem to be in another. Fill the unit column, or set lab_impute_units.'
            when 'implausible_in_stated_unit'
                then ' cannot be in their stated unit. Correct it, or set series_range in lab_impute_dictionary.'
            when 'unconvertible_unit'
                then
                    ' are in a unit that cannot be converted. '
                    || 'Give its factor under conversions in lab_impute_dictionary.'
        end
    from unit_error_analytes
    inner join included_analytes using (analyte)
    group by unit_error_code
    union all
    select
        10,
        'warning',
        'conflicting_duplicates',
        'Many results conflict with another of the same time. If the time of day or the specimen is in a column of its '
        || 'own, map collected_time or specimen in lab_impute_columns.'
    from rejection_counts
    where
        reason_code = 'conflicting_duplicate'
        and {{ max_results_per_conflict }} * result_count
        > (select result_count from step_counts where step_code = 'read')
    union all
    select
        11,
        'warning',
        'single_collection_series',
        'Nearly every series has one collection, so there is no trend to use. '
        || 'For outpatients, set lab_impute_series: patient.'
    from {{ ref('int_lab_impute__series') }}
    having
        avg((collection_count = 1)::integer) > {{ max_single_collection_fraction }}
        and count(distinct patient_id) < count(*)
)

select position, topic, message, message_code
from lines
where message is not null
