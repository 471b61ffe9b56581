"""One result of a case, ready to draw alone or beside another."""

from dataclasses import dataclass
from functools import cached_property

import streamlit as st
from msgspec.structs import replace

from evalake.api.insights import typical_trial
from evalake.api.results import CaseDetail, ResultDetail, get_result
from evalake.dashboards import context, links
from evalake.dashboards.conversations import Step, steps_of
from evalake.errors import NotFoundError, suggest
from evalake.records import GradedTrial, Message, Run


@dataclass
class Side:
    role: str
    run: Run
    found: CaseDetail
    trial_param: str = "trial"
    """The parameter that says which trial is open, from 1."""

    @property
    def detail(self) -> ResultDetail:
        return self.found.results[0]

    @property
    def name(self) -> str:
        return f"{self.run.run_id}:{self.detail.result.variant}"

    @cached_property
    def trial(self) -> GradedTrial:
        trials = self.detail.trials
        typical = typical_trial(self.detail) + 1
        return trials[int(links.number(self.trial_param, typical, 1, len(trials))) - 1]

    @cached_property
    def steps(self) -> list[Step]:
        """With the case's input, when the transcript does not say what was asked."""
        transcript, asked = self.trial.trial.transcript, self.found.case.get("input")
        if isinstance(asked, str) and not any(m.role == "user" for m in transcript.messages):
            transcript = replace(
                transcript, messages=[Message("user", asked), *transcript.messages]
            )
        return steps_of(transcript)


@st.cache_resource(max_entries=32, show_spinner=False)
def read_case(run_id: str, case_id: str) -> CaseDetail:
    """On every variant of the run."""
    return get_result(run_id, case_id, workspace=context.workspace())


def side_of(role: str, run: Run, variant: str, case_id: str, trial_param: str = "trial") -> Side:
    found = read_case(run.run_id, case_id)
    results = [each for each in found.results if each.result.variant == variant]
    if not results:
        hint = suggest(variant, [each.result.variant for each in found.results])
        raise NotFoundError(f'Run {run.run_id} has no "{case_id}" on "{variant}". {hint}')
    return Side(role, run, CaseDetail(run.run_id, found.case, results), trial_param)
