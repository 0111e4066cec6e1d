-- Lists the times of the input that each history can read by its last prediction time. It does not use the series,
-- since a later specimen can move a result from one series to another.

{{ config(enabled=lab_impute.has_features()) }}

with histories as (
    select history_id, patient_text, encounter_text, first_unassigned_us, max(predicted_us) as last_predicted_us
    from {{ ref('int_lab_impute__prediction_times') }}
    group by all
),

times as (
    {{ lab_impute.select_valid_times() }}
)

select
    history_id,
    raw_time_id,
    collected_us,
    available_us,
    is_release_stated,
    is_date_only,
    -- The results that are judged together for their unit: the history's, or in a patient's history each encounter's.
    dense_rank() over (
        order by history_id, if(histories.encounter_text is null, times.encounter_text, null)
    )::integer as scope_id
from histories
inner join times on histories.patient_text = times.patient_text
where
    available_us <= last_predicted_us
    and case
        when histories.encounter_text is null then true
        when times.encounter_text is null then collected_us >= first_unassigned_us
        else histories.encounter_text = times.encounter_text
    end
