"""Settings for the services' listening address and the dashboard's history."""

from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta


@dataclass(frozen=True)
class ServingSettings:
    host: str = "127.0.0.1"
    api_token: str | None = field(default=None, repr=False)
    #: The dashboard drops a live feed's oldest posts once they take more megabytes than this. Those from files stay.
    history_mb: Annotated[int, Meta(ge=1)] = 1000
