select *, 'not for us' as home_address from {{ ref('hospital', 'lab_results') }}
