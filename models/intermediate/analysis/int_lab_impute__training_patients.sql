-- The patients whose results a fit in this run may use.

{{ config(materialized='view') }}

{% set has_patient_list = lab_impute.has_path_or_model('fit_patients') %}

select distinct patient_key
from {{ ref('int_lab_impute__series') }}
where is_training and series_id in (select series_id from {{ lab_impute.get_training_measurements() }})

{% if lab_impute.has_features() %}
    -- A patient's first result may come after a prediction time, so having one must not decide which model predicts.
    union

    select patient_key
    from {{ ref('int_lab_impute__prediction_times') }}
    where {{ lab_impute.is_before_cutoff('predicted_us') }}
    {% if has_patient_list %}
        intersect

        select {{ lab_impute.compute_stable_hash([lab_impute.cast_id_to_text('patient_id')]) }}
        from {{ lab_impute.get_auxiliary_input('fit_patients') }}
    {% endif %}
{% endif %}
