"""Errors that a user can correct. Each message is one line that says what to change."""


class TweetcatError(Exception):
    """The command line prints these without a traceback."""


class SettingsError(TweetcatError):
    """A flag, environment variable or settings file is invalid."""


class InputError(TweetcatError, ValueError):
    """A file is missing, unreadable or ambiguous."""


class InsufficientDataError(InputError):
    """There are too few labelled posts to train on."""


class ModelError(TweetcatError):
    """A model is missing, corrupt or from a later release."""


class EncoderError(ModelError):
    """The sentence encoder cannot be downloaded, is corrupt, or differs from the one that a model was trained with."""


class LogError(TweetcatError):
    """The log cannot be reached or written."""


class WriterConflictError(LogError):
    """Another process is already the writer of this name."""


class FeedError(TweetcatError):
    """A live feed rejects the connection with an error that is not retryable."""


class LlmError(TweetcatError):
    """The LLM's server cannot be reached, refuses the key or the model, or gives no usable answer."""

    def __init__(self, message: str, retry_after_seconds: float = 0.0) -> None:
        super().__init__(message)
        #: The least wait that the server asked for.
        self.retry_after_seconds = retry_after_seconds
