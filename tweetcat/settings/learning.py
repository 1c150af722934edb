"""What is learned, and how."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta

from tweetcat.settings.categories import Definition

#: As the `encoder` setting, this means that nothing is downloaded or embedded.
NO_ENCODER = "none"
#: A fit learns from no more labelled posts than this.
MAX_LLM_BUDGET = 10_000


@dataclass(frozen=True)
class LearningSettings:
    #: None is `stream` for the pipeline. `train` chooses between `text` and `semantic`.
    method: Literal["paper", "text", "semantic", "stream"] | None = None
    distill: bool = False
    encoder: str | None = None
    optimize: Literal["f0.5", "f1", "f2"] = "f0.5"
    min_precision: Annotated[float, Meta(gt=0, le=1)] | None = None
    always_label: bool = False
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0

    #: The base URL of an OpenAI-compatible API. Nothing is sent unless this and `llm_model` are set.
    llm_url: str | None = None
    llm_model: str | None = None
    llm_api_key: str | None = field(default=None, repr=False)
    #: The most posts to send: in all for files, and per UTC day for a live feed.
    llm_budget: Annotated[int, Meta(ge=0, le=MAX_LLM_BUDGET)] = 1_200
    #: Requests are sized to fit this context window. The default is Ollama's, which truncates a longer prompt silently.
    llm_context_tokens: Annotated[int, Meta(ge=2_048, le=1_000_000)] = 4_096
    llm_timeout_seconds: Annotated[float, Meta(gt=0, le=3_600)] = 180.0

    hashtags: tuple[str, ...] = ()
    categories: dict[str, list[str] | Definition] = field(default_factory=dict)
    ignore: tuple[str, ...] = ()
    named_only: bool = False
    min_uses: Annotated[int, Meta(ge=1)] = 5
    max_categories: Annotated[int, Meta(ge=1)] = 300

    window_posts: Annotated[int, Meta(ge=200)] = 100_000
    warm_up_posts: Annotated[int, Meta(ge=200)] = 200
    refit_share: Annotated[float, Meta(gt=0, le=1)] = 0.15
    keep_models: Annotated[int, Meta(ge=2)] = 5
    #: How long a service may have lag and no progress before its health check fails.
    stall_seconds: Annotated[float, Meta(gt=0)] = 60.0

    @property
    def definitions(self) -> dict[str, Definition]:
        """`categories`, in which a plain list is short for a table with those hashtags."""
        return {
            name: Definition(hashtags=tuple(given)) if isinstance(given, list) else given
            for name, given in self.categories.items()
        }

    @property
    def beta(self) -> float:
        return float(self.optimize.removeprefix("f"))
