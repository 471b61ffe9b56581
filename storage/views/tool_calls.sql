-- One row per tool call. A run that only graded again shows those of the run that it points at.
create view tool_calls as
from stored.tool_calls
union all
select runs.run_id, answers.* exclude (run_id)
from stored.runs
join stored.summaries using (run_id)
join stored.tool_calls as answers
    on answers.run_id = runs.trials_run_id and answers.variant = summaries.variant;
