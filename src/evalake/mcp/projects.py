"""Tools over the workspace's own files."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from evalake.api import projects
from evalake.api.change_tests import list_change_tests
from evalake.api.datasets import add_case, writable_dataset
from evalake.api.editing import Edit
from evalake.api.projects import open_project
from evalake.errors import InputError
from evalake.evaluations.workspace import Workspace
from evalake.mcp.replies import Limit, Offset, Reply, compact, page, page_of

ProjectName = Annotated[
    str | None, Field(description="An evaluation's name or path. Not needed if there is only one.")
]
_PROMPT_LIMIT = 20_000


@dataclass(frozen=True)
class ProjectTools:
    workspace: Workspace

    def list_projects(self, offset: Offset = 0, limit: Limit = 50) -> Reply:
        """The projects (evaluation files), each with its production and its latest change test."""
        found = projects.list_projects(self.workspace)
        tests = list_change_tests(workspace=self.workspace).unique("evaluation", keep="first")
        columns = tests.select("evaluation", "test_id", "verdict")
        latest = columns.rows_by_key("evaluation", named=True, unique=True)
        rows = [
            projects.describe_project(self.workspace, name, file) | {"last_test": latest.get(name)}
            for name, file in found[offset:][:limit]
        ]
        return page("projects", compact(rows), offset, len(found))

    def list_evaluations(self, offset: Offset = 0, limit: Limit = 50) -> Reply:
        """The evaluations that can be run, with their variants and numbers of cases."""
        found, rows = projects.list_projects(self.workspace), []
        for name, file in found[offset:][:limit]:
            row: Reply = {"name": name, "path": file}
            try:
                evaluation = open_project(self.workspace, file).evaluation
                row |= {"variants": list(evaluation.variants), "cases": len(evaluation.cases)}
            except InputError as error:
                row["error"] = str(error)
            rows.append(row)
        return page("evaluations", compact(rows), offset, len(found))

    def get_project(
        self, project: ProjectName = None, offset: Offset = 0, limit: Limit = 10
    ) -> Reply:
        """A project's variants with their prompts and files, its graders and gate, and a page of
        its cases. Later pages hold only cases."""
        found = open_project(self.workspace, project)
        evaluation = found.evaluation
        cases = page_of("cases", [case.fields for case in evaluation.cases], offset, limit)
        if offset:
            return cases
        about = {
            "name": found.name,
            "path": found.file,
            "production": found.production,
            "production_is_stored": found.baseline is not None,
            "variants": {name: v.snapshot.settings for name, v in evaluation.variants.items()},
        }
        return dict(compact(about | found.settings(), _PROMPT_LIMIT)) | cases

    def add_dataset_row(
        self,
        row: Annotated[dict[str, Any], Field(description="Such as {input, expected, tags}.")],
        project: ProjectName = None,
        dataset: Annotated[
            str | None,
            Field(description="A .jsonl, .csv or .tsv file; a bare NAME is datasets/NAME.jsonl."),
        ] = None,
    ) -> Reply:
        """Add a case to a project's dataset, or to the file `dataset`, which is made if missing."""
        if dataset is None:
            saved = open_project(self.workspace, project).save(Edit(add_cases=[row]))
            return {
                "added": 1,
                "case_id": saved.added_ids[0],
                "impact": saved.impact.summary,
                "grading_warnings": saved.grading_warnings,
            }
        if project is not None:
            raise InputError("Give a project or a dataset, not both.")
        path = writable_dataset(dataset, self.workspace)
        added = add_case(path, row, workspace=self.workspace)
        return dict(compact(added)) | {"path": self.workspace.relative(path)}
