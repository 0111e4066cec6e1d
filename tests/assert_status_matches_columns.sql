select analyte, status, count(*) as cell_count
from {{ ref('lab_impute__imputed') }}
where
    (value is null) != (status = 'unfilled')
    or (method is not null) != (status = 'imputed')
    or (status != 'imputed' and (qualifier is not null) != (status = 'censored'))
    or (status = 'unfilled' and note_code is null)
    or (note is null) != (note_code is null)
group by analyte, status
