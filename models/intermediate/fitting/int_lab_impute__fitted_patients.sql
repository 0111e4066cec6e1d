-- The patients that each stored model was fitted on, by which the features choose a model that did not see them.
-- It is rebuilt from itself in one statement, so that no run loses a patient who is still in the input.

{% set previous_patients = lab_impute.get_previous_relation('int_lab_impute__fitted_patients') %}
{% set previous_models = lab_impute.get_previous_relation('lab_impute__model') %}
{% set is_refit = lab_impute.get_setting('refit') %}

with fitted_model as (
    select model_id from {{ ref('int_lab_impute__fitted_model') }}
),

recorded_patients as (
    select null::varchar as model_id, null::ubigint as patient_key where false
    {% if previous_patients %}
        union all
        select model_id, patient_key from {{ previous_patients }}
    {% endif %}
    {% if previous_models %}
        -- lab_impute__model is built after this model, and then drops these hashes.
        union all
        {{ lab_impute.select_format_2_patients(previous_models) }}
    {% endif %}
    {% if lab_impute.get_setting('model_path') is not none %}
        union all
        select model_id, patient_key from {{ ref('int_lab_impute__model_file_patients') }}
    {% endif %}
),

patients as (
    select * from recorded_patients
    {% if is_refit %}
        anti join fitted_model using (model_id)
        union all
        select model_id, patient_key from fitted_model cross join {{ ref('int_lab_impute__training_patients') }}
    {% endif %}
)

select distinct model_id, patient_key
from patients
where
    -- With --empty the input has no patients, although none has left.
    (
        {{ true if flags.EMPTY else false }}
        or patient_key in (select patient_key from {{ ref('int_lab_impute__input_patients') }})
    )
{% if not is_refit and lab_impute.has_path_or_model('fit_patients') %}
    and case
        when
            model_id in (select model_id from fitted_model)
            and patient_key in (select patient_key from {{ ref('int_lab_impute__series') }} where not is_training)
            then {{ lab_impute.raise_sql_error(lab_impute.quote_literal(
                'lab_impute_fit_patients_path or _model cannot apply: the stored model has a different list of '
                ~ 'patients. Unset it, or set lab_impute_refit: true.'
            )) }}
        else true
    end
{% endif %}
