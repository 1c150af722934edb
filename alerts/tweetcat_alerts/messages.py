"""An alert as a message for Slack, Teams or Discord, in which a post cannot mention a user or disguise a link."""

import html
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from tweetcat.runtime.terminal import make_printable
from tweetcat.trends.alerts import Alert, describe_alert

Message = dict[str, Any]

#: Services are recognised by path, since each has several hosts and may be behind a proxy.
_DISCORD_PATH = re.compile(r"(.*/api(?:/v\d+)?/webhooks/\d+/[\w-]+)(?:/slack)?/?")
#: A workflow's trigger, or the older connector.
_TEAMS_PATH = re.compile(r".*/workflows/[^/]+/triggers/.*|/webhookb2/.*")
#: A bare link, which escapes would break, or a character of Discord's Markdown.
_DISCORD_MARKUP = re.compile(r"(https?://[\w./?=&%#+~-]+)|[\\*_~`|\[\]()<>]")
_DISCORD_MAX_LENGTH = 2000
_DISCORD_SUPPRESS_EMBEDS = 4


def select_message_format(url: str) -> tuple[str, Callable[[Alert], Message]]:
    """Return the URL to post to, and the function that builds its messages. Unknown services get Slack's format."""
    parts = urlsplit(url)
    if match := _DISCORD_PATH.fullmatch(parts.path):
        # Without `wait`, Discord reports success for a message that it then rejects.
        query = "&".join([*(item for item in parts.query.split("&") if item and item[:5] != "wait="), "wait=true"])
        return parts._replace(path=match[1], query=query).geturl(), build_discord_message
    return url, build_teams_message if _TEAMS_PATH.fullmatch(parts.path) else build_slack_message


def build_slack_message(alert: Alert) -> Message:
    # Slack's mentions and links are written in <...>. Compatible services also act on a bare @channel, which a
    # zero-width space disables.
    text = html.escape("\n".join(_format_lines(alert)), quote=False).replace("@", "@\N{ZERO WIDTH SPACE}")
    return {"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


def build_teams_message(alert: Alert) -> Message:
    """Return an Adaptive Card. A `TextRun`, unlike a `TextBlock`, is not parsed as Markdown."""
    blocks = [
        {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": line}]} for line in _format_lines(alert)
    ]
    card = {"type": "AdaptiveCard", "version": "1.2", "body": blocks}
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": None, "content": card}
    return {"type": "message", "attachments": [attachment]}


def build_discord_message(alert: Alert) -> Message:
    text = _DISCORD_MARKUP.sub(lambda match: match[1] or "\\" + match[0], "\n".join(_format_lines(alert)))
    content = text.encode("utf-16-le")[: 2 * _DISCORD_MAX_LENGTH].decode("utf-16-le", "ignore")
    return {"content": content, "allowed_mentions": {"parse": []}, "flags": _DISCORD_SUPPRESS_EMBEDS}


def _format_lines(alert: Alert) -> list[str]:
    lines = [f"Spike: {describe_alert(alert)}", *(f"• {post.text}" for post in alert.examples)]
    return list(map(make_printable, lines))
