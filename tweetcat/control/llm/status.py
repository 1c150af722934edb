"""The LLM teacher's status, which the trainer publishes for `status`, the dashboard and the metrics."""

from typing import Literal

import msgspec

from tweetcat.control.store import StoredValue, make_json_codec
from tweetcat.formatting import format_count

#: "total" is the budget for files, and "day" the budget of a live feed for the current UTC day.
BudgetPeriod = Literal["total", "day"]


class Agreement(msgspec.Struct, frozen=True):
    """How a student's labels match the LLM's, on randomly drawn posts whose answers it did not learn."""

    #: Micro-F1. With one label a post, it is the share of posts that get the same label.
    score: float
    held_out_count: int
    #: Whether a student that learned only half of the answers agrees about as well.
    has_plateaued: bool

    def format_text(self) -> str:
        text = f"The student's agreement with it is {self.score:.0%}, on {self.held_out_count:,} held-out answers."
        return text + (" More budget has stopped helping." if self.has_plateaued else "")


class LlmStatus(msgspec.Struct, frozen=True, kw_only=True):
    model: str
    host: str
    #: False if the latest trainer was started without an LLM. It still learns from the stored answers.
    enabled: bool = True
    budget: int
    budget_period: BudgetPeriod = "day"
    #: The posts that count towards `budget`.
    budget_used: int = 0
    #: Totals over all periods.
    posts: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    #: The stored answers that apply to the current definitions.
    answers: int = 0
    agreement: float | None = None
    held_out: int = 0
    plateaued: bool = False
    #: Why the trainer is learning without new answers, if it is.
    problem: str | None = None

    def format_text(self) -> str:
        period = "today" if self.budget_period == "day" else "for files"
        tokens = format_count(self.prompt_tokens + self.completion_tokens, "token")
        lines = [
            f"LLM teacher: {self.model} at {self.host}{'' if self.enabled else ', now turned off'}. "
            f"{self.budget_used:,} of {format_count(self.budget, 'post')} used {period}; "
            f"{format_count(self.posts, 'post')} and {tokens} in all."
        ]
        if self.agreement is not None:
            lines.append(Agreement(self.agreement, self.held_out, self.plateaued).format_text())
        if self.problem:
            lines.append(f"The trainer is learning without it. {self.problem}")
        return "\n".join(lines)


#: Absent if no trainer of this log has ever had an LLM.
LLM_STATUS = StoredValue("trainer/llm", make_json_codec(LlmStatus))
