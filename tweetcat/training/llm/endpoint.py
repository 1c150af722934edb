"""The LLM's settings, validated. No message shows the key, or any part of the URL but its host."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from tweetcat.errors import SettingsError
from tweetcat.settings import Settings


@dataclass(frozen=True)
class Endpoint:
    url: str = field(repr=False)
    #: With the port, if the URL has one.
    host: str
    model: str
    api_key: str | None = field(repr=False)

    def format_notice(self, settings: Settings) -> str:
        """Return the line that says at start-up what will leave this process."""
        if not settings.llm_budget:
            return f"The categories' definitions, and no post, will be sent to {self.model} at {self.host}."
        return (
            f"The categories' definitions and the text of some posts will be sent to {self.model} at {self.host}, "
            f"with no ids, authors or other fields. The budget is {settings.llm_budget:,}."
        )


def check_llm_settings(settings: Settings) -> Endpoint | None:
    """Return the endpoint, or None if no LLM is set. Raises `SettingsError`."""
    url, model, api_key = settings.llm_url, settings.llm_model, (settings.llm_api_key or "").strip()
    if not (url or model):
        return None
    if not (url and model):
        raise SettingsError("An LLM teacher needs both --llm-url and --llm-model.")
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:
        is_valid = False
    if not is_valid:
        raise SettingsError("--llm-url must be an http or https address, such as http://localhost:11434/v1.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise SettingsError("--llm-url cannot have a user name or a query. Put the key in TWEETCAT_LLM_API_KEY.")
    if not (api_key.isascii() and api_key.isprintable()):
        raise SettingsError("TWEETCAT_LLM_API_KEY must be one line of ASCII characters.")
    return Endpoint(url.rstrip("/").removesuffix("/chat/completions"), parts.netloc, model, api_key or None)
