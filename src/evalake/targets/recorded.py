"""Answers that were made elsewhere: in a file of their own, or in the dataset itself."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from evalake.datasets import DatasetSpec
from evalake.errors import InputError, SettingError
from evalake.parsing.messages import case_transcript, read_contexts
from evalake.parsing.text import as_text
from evalake.records import Case, Transcript, content_hash
from evalake.targets.base import Estimate, Variant, storable
from evalake.targets.recordings import OWN_FIELDS, Recording, read_recording, title_of

if TYPE_CHECKING:
    from evalake.models.session import Session


class OwnAnswers(Variant):
    """Grades the `messages` or `output` that each case holds."""

    rerunnable = False

    def trial_count(self, case: Case, wanted: int) -> int:
        return 1

    def estimate(self, case: Case) -> Estimate:
        return Estimate(0, 0.0)

    def request_hash(self, case: Case) -> str:
        return content_hash([self._asked(case), [case.fields.get(name) for name in OWN_FIELDS]])

    async def answer(self, case: Case, trial: int, session: Session | None) -> Transcript:
        return storable(self._transcript(case, case))

    def _asked(self, case: Case) -> list[str | None]:
        return [case.input_hash, self.context.tool_error_pattern]

    def _transcript(self, case: Case, recording: Case) -> Transcript:
        transcript = case_transcript(recording, tool_error_pattern=self.context.tool_error_pattern)
        if transcript.error is None and not recording.get("messages"):
            # A judge needs the question. An answer can still be checked where there is none.
            try:
                opening = self.templates.script(case).opening
            except InputError:
                return transcript
            transcript.messages = opening + [m for m in transcript.messages if m.role != "user"]
        return transcript

    def _check_target(self, cases: Sequence[Case], calls: bool) -> None:
        # An `input` that is an object may hold a trace.
        if self._known_names(cases).isdisjoint(OWN_FIELDS) and not any(
            isinstance(case.get("input"), dict) for case in cases
        ):
            raise SettingError(
                "there is nothing to grade: no model, endpoint, python or recorded is named, "
                'and the cases have no "messages" or "output" of their own'
            )

    def _check_case(self, case: Case, calls: bool) -> None:
        """A case with no answer is errored, and the others are still graded."""


class RecordedAnswers(OwnAnswers):
    """Rows of `{id, output | messages}`. The repeats of an id are its trials."""

    def has_answer(self, case: Case) -> bool:
        return self._answers.count(case.id) > 0

    def trial_count(self, case: Case, wanted: int) -> int:
        return self._answers.count(case.id) or 1

    def request_hash(self, case: Case) -> str:
        return content_hash(self._asked(case))

    async def answer(self, case: Case, trial: int, session: Session | None) -> Transcript:
        answers = self._answers.count(case.id)
        if trial >= answers:
            which = "further answer" if answers else "answer"
            return Transcript(error=f'{self._title} has no {which} with the id "{case.id}"')
        fields = self._answers.read(case.id, trial)
        transcript = self._transcript(case, Case(id=case.id, fields=fields))
        if fields.get("error"):
            transcript.error = as_text(fields["error"])
        elif transcript.error is not None:
            transcript.error = f"{self._title}: {transcript.error}"
        if "contexts" in fields:
            transcript.contexts = read_contexts(fields["contexts"])
        return storable(transcript)

    def _check_target(self, cases: Sequence[Case], calls: bool) -> None:
        """The answers are read, and so checked, for the snapshot."""

    @cached_property
    def _source(self) -> DatasetSpec:
        return DatasetSpec.of(self.spec.recorded)

    @property
    def _title(self) -> str:
        return title_of(self._source)

    @property
    def _source_hash(self) -> str:
        return self._answers.hash

    @cached_property
    def _answers(self) -> Recording:
        try:
            return read_recording(self._source, self.context.base_dir, self.context.variables)
        except InputError as error:
            raise SettingError(str(error), ("recorded",)) from None


class LostAnswers(OwnAnswers):
    """A stored variant whose recording has changed since. Only its stored trials speak for it."""

    def has_answer(self, case: Case) -> bool:
        return False

    def request_hash(self, case: Case) -> str:
        return content_hash(self._asked(case))

    async def answer(self, case: Case, trial: int, session: Session | None) -> Transcript:
        return Transcript(error="this variant's recording has changed since it was stored")

    def _check_target(self, cases: Sequence[Case], calls: bool) -> None:
        """Nothing is read or called."""
