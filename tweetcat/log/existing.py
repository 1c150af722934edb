"""Opening the log for a command that makes sense only where a pipeline has run."""

from dataclasses import replace
from pathlib import Path

from tweetcat.errors import LogError
from tweetcat.log import Log, open_log
from tweetcat.settings import Settings


def open_existing_log(settings: Settings) -> Log:
    """Open the log, but refuse a mistyped home, which would otherwise look like an empty pipeline."""
    if not settings.kafka and not _is_home(settings.home):
        raise LogError(f"There is no pipeline in {settings.home}. Give its --home or --kafka, or start `tweetcat run`.")
    return open_log_preserving_retention(settings)


def open_log_preserving_retention(settings: Settings) -> Log:
    """Open the log without changing its retention policy, since `settings` may be meant for another home."""
    return open_log(settings if settings.kafka else replace(settings, retention_hours=None, retention_mb=None))


def _is_home(directory: Path) -> bool:
    """Opening the log creates its files, which must not happen in an unrelated directory."""
    return directory.is_dir() and ((directory / "log.sqlite").exists() or not any(directory.iterdir()))
