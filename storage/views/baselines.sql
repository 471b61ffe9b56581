-- One row per time that a baseline was saved or promoted. `is_current` marks the one that holds.
create view baselines as
select
    *,
    row_number() over (
        partition by evaluation, environment, lower(name) order by created_at desc
    ) = 1 as is_current
from stored.baselines
order by created_at, name;
