"""The stream's rules, which X stores and shares between all clients of one app."""

import logging
from collections.abc import Sequence

import msgspec
import tweepy

from tweetcat.errors import FeedError, SettingsError
from tweetcat.runtime.terminal import make_printable
from tweetcat.settings import Settings
from tweetcat.settings.languages import parse_languages
from tweetcat.text.hashtags import find_hashtag_spans
from tweetcat_collector.x.api import Problem, Stream, decode_response

logger = logging.getLogger(__name__)

TAG = "tweetcat"
MAX_QUERY_LENGTH = 512
_MAX_RULE_LENGTH = 1024
_MAX_RULES = 1000
#: X refuses a query of conditions alone, so the commonest words of many languages stand for "any post".
_ANY_POST = "(the OR to OR of OR in OR de OR la OR que OR e OR di OR die OR en OR ja OR och OR i OR ve OR yang OR の)"
#: Where X's `lang:` operator differs from ISO 639-1.
_X_LANGUAGES = {
    "he": ("iw",),
    "id": ("in",),
    "zh": ("zh-CN", "zh-TW"),
    "zh-cn": ("zh-CN",),
    "zh-hans": ("zh-CN",),
    "zh-tw": ("zh-TW",),
    "zh-hant": ("zh-TW",),
    "hi-latn": ("hi-Latn",),
}


class _Rule(msgspec.Struct):
    id: str
    value: str
    tag: str | None = None


class _RulesMeta(msgspec.Struct):
    next_token: str | None = None
    summary: dict[str, int] = {}


class _RulesResponse(msgspec.Struct):
    data: list[_Rule] = []
    errors: list[Problem] = []
    meta: _RulesMeta = msgspec.field(default_factory=_RulesMeta)


def build_rules(settings: Settings) -> list[str]:
    """Return `settings.rules`, or else rules for the hashtags, each short enough to be a search query too."""
    rules = list(dict.fromkeys(rule.strip() for rule in settings.rules)) or _build_hashtag_rules(settings)
    if not rules:
        raise SettingsError("Specify what to collect from X, with --hashtags or --rule.")
    if len(rules) > _MAX_RULES or not all(0 < len(rule) <= _MAX_RULE_LENGTH for rule in rules):
        raise SettingsError(f"X takes up to {_MAX_RULES:,} rules, each of 1 to {_MAX_RULE_LENGTH:,} characters.")
    return rules


def _build_hashtag_rules(settings: Settings) -> list[str]:
    def format_rule(tags: list[str]) -> str:
        return f"({' OR '.join(tags)}) {_format_conditions(settings)}"

    groups: list[list[str]] = []
    for tag in _get_requested_tags(settings):
        if not groups or len(format_rule([*groups[-1], tag])) > MAX_QUERY_LENGTH:
            groups.append([])
        groups[-1].append(tag)
    return [format_rule(group) for group in groups]


def build_off_topic_query(settings: Settings) -> str:
    query = f"{_ANY_POST} has:hashtags {_format_conditions(settings)}"
    for tag in _get_requested_tags(settings):
        if len(extended_query := f"{query} -{tag}") <= MAX_QUERY_LENGTH:
            query = extended_query
    return query


def _format_conditions(settings: Settings) -> str:
    codes = dict.fromkeys(code for tag in settings.language.split(",") for code in _get_x_language_codes(tag))
    languages = " OR ".join(f"lang:{code}" for code in codes)
    return f"({languages}) -is:retweet" if len(codes) > 1 else f"{languages} -is:retweet".lstrip()


def _get_x_language_codes(tag: str) -> tuple[str, ...]:
    """Return the values of X's `lang:` operator for a language tag, or none for `all`."""
    return _X_LANGUAGES.get(tag.lower().replace("_", "-")) or tuple(
        x_code for code in parse_languages(tag) for x_code in _X_LANGUAGES.get(code, (code,))
    )


def _get_requested_tags(settings: Settings) -> list[str]:
    names = [
        *settings.hashtags,
        *(name for definition in settings.definitions.values() for name in definition.hashtags),
    ]
    tags = list(dict.fromkeys("#" + name.lstrip("#＃").lower() for name in names))
    for tag in tags:
        if find_hashtag_spans(tag) != [(0, len(tag))]:
            raise SettingsError(f"{make_printable(tag)} is not a hashtag. For words and phrases, use --rule.")
    return tags


def install_rules(stream: Stream, requested: Sequence[str]) -> None:
    """Make the rules tagged `TAG` equal to `requested`, and leave other programs' rules unchanged."""
    installed = _fetch_rules(stream)
    values = {rule.value for rule in installed}
    if missing := [tweepy.StreamRule(value, TAG) for value in requested if value not in values]:
        _check_response(decode_response(stream.add_rules(missing), _RulesResponse), "add a rule", "not_created")
    unrequested = [rule for rule in installed if rule.value not in requested]
    if stale_ids := [rule.id for rule in unrequested if rule.tag == TAG]:
        _check_response(
            decode_response(stream.delete_rules(stale_ids), _RulesResponse), "remove an earlier rule", "not_deleted"
        )
    if foreign_count := len(unrequested) - len(stale_ids):
        logger.warning(
            "Rules on this app that tweetcat did not make: %d. Their posts use up the budget too.", foreign_count
        )


def _fetch_rules(stream: Stream) -> list[_Rule]:
    rules: list[_Rule] = []
    token = None
    for _ in range(_MAX_RULES):
        # tweepy's `get_rules` cannot ask for a later page.
        response = stream.request("GET", "/2/tweets/search/stream/rules", params={"pagination_token": token})
        page = decode_response(response, _RulesResponse)
        rules += page.data
        if not (token := page.meta.next_token):
            break
    return rules


def _check_response(rules_response: _RulesResponse, action: str, failure_key: str) -> None:
    """Raise if X refused a rule. It reports that inside a response whose status is a success."""
    problems = [problem for problem in rules_response.errors if problem.title != "DuplicateRule"]
    if problems or rules_response.meta.summary.get(failure_key, 0) > len(rules_response.errors):
        raise FeedError(f"X refused to {action} ({Problem(errors=problems)}). Check --rule and --hashtags.")
