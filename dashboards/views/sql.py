"""SQL: read-only queries over the store's views."""

from pathlib import Path

import polars as pl
import streamlit as st

from evalake.api.history import sql
from evalake.dashboards import context, links, widgets
from evalake.reports.files import replacing, write_csv

SHOWN_ROWS = 200
SAVED_ROWS = 1_000_000
EXAMPLES = {
    "Pass rate by run": """\
select date_trunc('second', started_at) as started, evaluation, variant,
  passed, failed, errored, pass_rate
from score_trends
order by started_at desc, variant""",
    "Graders that fail most": """\
select grader, count(*) as failures, any_value(reason) as example
from grades
where status = 'failed'
group by grader
order by failures desc""",
    "Flaky cases": """\
select case_id, variant, count(*) as flaky_runs
from results
where flaky
group by all
order by flaky_runs desc""",
    "Cost by model": """\
select role, model, count(*) as calls, sum(cost_usd) as cost_usd
from calls
group by all
order by cost_usd desc""",
    "Tool errors": """\
select name, error, count(*) as calls
from tool_calls
where error is not null
group by all
order by calls desc""",
}
_SCHEMA = """
select table_name as view, column_name as name, lower(data_type) as type
from information_schema.columns
where table_schema = 'main'
order by table_name, ordinal_position"""


def page() -> None:
    widgets.header("SQL", "Read-only DuckDB over the store")
    query = links.param("query") or next(iter(EXAMPLES.values()))
    left, right = st.columns([7, 2])
    with left:
        examples = [(text, name, None) for name, text in EXAMPLES.items()]
        widgets.draw("shell", "choices", "query", examples, query)
        st.session_state["query"] = query
        with st.form("sql", border=False):
            st.text_area("Query", key="query", height=150, label_visibility="collapsed")
            st.form_submit_button(
                "Run query",
                type="primary",
                on_click=lambda: links.update(query=st.session_state["query"]),
            )
        with widgets.errors():
            _rows(query)
    with right:
        widgets.draw("sql", "schema", _schema())


def _rows(query: str) -> None:
    workspace = context.workspace()
    found = sql(query, limit=SHOWN_ROWS + 1, workspace=workspace)

    def write(path: Path) -> None:
        rows = sql(query, limit=SAVED_ROWS, workspace=workspace)
        if path.suffix == ".parquet":
            return rows.write_parquet(path)
        with replacing(path) as file:
            cells = ([_plain(value) for value in row] for row in rows.iter_rows())
            return write_csv(file, rows.columns, cells)

    with st.container(horizontal=True, vertical_alignment="center"):
        widgets.draw("sql", "count", found.height, SHOWN_ROWS, SAVED_ROWS)
        widgets.exports("query", ("csv", "parquet"), write)
    numbers = [dtype.is_numeric() for dtype in found.dtypes]
    rows = [[_plain(value) for value in row] for row in found.head(SHOWN_ROWS).iter_rows()]
    widgets.draw("sql", "table", found.columns, numbers, rows)


def _plain(value: object) -> object:
    return widgets.as_text(value, indent=0) if isinstance(value, list | dict | bytes) else value


@st.cache_resource(show_spinner=False)
def _schema() -> dict[str, list[tuple[str, str]]]:
    columns: pl.DataFrame = sql(_SCHEMA, workspace=context.workspace())
    return dict(columns.rows_by_key("view"))
