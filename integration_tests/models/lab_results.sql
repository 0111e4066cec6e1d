-- Synthetic: three analytes that wander, with about one result in six missing.
select
    patient as patient_id,
    timestamp '2024-01-01' + to_hours(11 * draw) as collected_at,
    ['sodium', 'chloride', 'glucose'][test] as analyte,
    round([138, 102, 120][test] + patient % 7 + 3 * sin(patient + draw / 2) + hash(patient, draw, test) % 3) as value
from (select unnest(range(30)) as patient)
cross join (select unnest(range(8)) as draw)
cross join (select unnest([1, 2, 3]) as test)
where hash(test, draw, patient) % 6 > 0
