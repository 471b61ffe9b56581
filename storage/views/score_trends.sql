-- One row per variant of each finished run of the full suite.
-- The two flags mark where the yardstick moved, so that a new judge never looks like a worse product.
create view score_trends as
select
    runs.evaluation,
    runs.environment,
    runs.started_at,
    runs.kind,
    summaries.*,
    coalesce(graders_hash != lag(graders_hash) over history, false) as graders_changed,
    coalesce(dataset_hash != lag(dataset_hash) over history, false) as dataset_changed
from stored.summaries
join stored.runs using (run_id)
where runs.full_suite and runs.kind in ('run', 'regrade', 'night', 'test')
    -- Such a test gated another run's answers, which are here already.
    and not (runs.kind = 'test' and runs.parent_run_id is not null)
window history as (partition by evaluation, environment, variant order by started_at);
