"""Settings for the alert threshold and webhook."""

from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta


@dataclass(frozen=True)
class AlertSettings:
    #: A category whose share of the feed is below this raises no alert, however much it has grown.
    alert_min_share: Annotated[float, Meta(gt=0, le=1)] = 0.05
    #: A webhook's URL grants write access, so it is a secret.
    alert_webhook: str | None = field(default=None, repr=False)
