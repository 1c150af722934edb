"""Post an alert to a webhook. No error message contains the URL, which is a secret."""

import logging

import requests

from tweetcat.errors import SettingsError
from tweetcat.trends.alerts import Alert
from tweetcat_alerts.messages import select_message_format

_TIMEOUT_SECONDS = 10
_RETRYABLE_STATUSES = (408, 429)


class DeliveryError(Exception):
    """The webhook rejected the alert, or may have received it."""


class RetryableDeliveryError(DeliveryError):
    """The webhook did not accept the alert, but may after at least `retry_after_seconds`."""

    def __init__(self, reason: str, retry_after_seconds: float = 0) -> None:
        super().__init__(reason)
        self.retry_after_seconds = retry_after_seconds


class Webhook:
    def __init__(self, url: str) -> None:
        try:
            self._url, self._build_message = select_message_format(url.strip())
            requests.Request("POST", self._url).prepare()
            requests.Session().get_adapter(self._url)
        except ValueError:
            raise SettingsError("TWEETCAT_ALERT_WEBHOOK is not a web address that begins with https://.") from None
        logging.getLogger("urllib3").setLevel(logging.ERROR)  # Its warnings quote the URL.

    def send(self, alert: Alert) -> None:
        """Raises `DeliveryError`."""
        try:
            response = requests.post(
                self._url, json=self._build_message(alert), timeout=_TIMEOUT_SECONDS, allow_redirects=False, stream=True
            )
        except requests.ReadTimeout:
            raise DeliveryError("the webhook received the request but did not respond") from None
        except (OSError, ValueError) as error:
            raise RetryableDeliveryError(f"the webhook cannot be reached ({type(error).__name__})") from None
        response.close()
        status, retry_after = response.status_code, response.headers.get("Retry-After", "")
        if status in _RETRYABLE_STATUSES or status >= 500:
            raise RetryableDeliveryError(
                f"the webhook returned {status}", float(retry_after) if retry_after.isdecimal() else 0
            )
        if status >= 300:
            raise DeliveryError(f"the webhook returned {status}; check TWEETCAT_ALERT_WEBHOOK")
