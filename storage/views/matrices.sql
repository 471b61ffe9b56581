-- One row per cell of a run's matrix: a result with its run and its case's title and place.
create view matrices as
select
    run_id,
    runs.evaluation,
    runs.started_at,
    case_id,
    cases.position,
    cases.title,
    results.tags,
    results.variant,
    results.label,
    results.score,
    results.flaky,
    results.failed_graders
from stored.results
join stored.cases using (run_id, case_id)
join stored.runs using (run_id);
