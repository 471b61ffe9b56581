"""Graders that ask a model, and the core that they share."""

from evalake.graders.judges.asking import Unreadable, ask_json, fence
from evalake.graders.judges.services import standalone
from evalake.graders.judges.spec import JudgeSpec, read_judge

__all__ = ["JudgeSpec", "Unreadable", "ask_json", "fence", "read_judge", "standalone"]
