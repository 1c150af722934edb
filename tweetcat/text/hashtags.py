"""Finding hashtags in texts, and removing them."""

import re
from collections.abc import Collection, Container, Iterable, Sequence

import numpy as np

from tweetcat.records import Post, fold_tag
from tweetcat.text.tokens import HASHTAG, Tokens, analyze, analyze_in_batches, get_spellings, group_by_text

#: Where a tag that a feed declared may begin. Bluesky also takes cashtags, such as $TSLA, and keeps their sign.
_TAG_START = re.compile(r"[#＃]|(?=\$)")
#: A declared tag is matched up to this length. Longer ones never become labels.
_MAX_TAG_LENGTH = 140


def extract_hashtags(texts: Sequence[str]) -> list[tuple[str, ...]]:
    """Return each text's distinct hashtags, folded and in order.

    >>> extract_hashtags(["What a #Golf round at #TheMasters #golf", "We're #1"])
    [('golf', 'themasters'), ()]
    """
    hashtags: list[tuple[str, ...]] = [()] * len(texts)
    indices = [index for index, text in enumerate(texts) if "#" in text or "＃" in text]
    candidate_texts = [texts[index] for index in indices]
    for batch, tokens in analyze_in_batches(candidate_texts):
        for index, tags in zip(indices[batch], _get_hashtags(candidate_texts[batch], tokens), strict=True):
            hashtags[index] = tags if len(tags) < 2 else tuple(dict.fromkeys(tags))
    return hashtags


def _get_hashtags(texts: Sequence[str], tokens: Tokens) -> list[tuple[str, ...]]:
    selected = np.flatnonzero(tokens.kinds == HASHTAG)
    tags = tuple(
        [tag[1:].lower() if tag.isascii() else fold_tag(tag) for tag in get_spellings(texts, tokens, selected)]
    )
    return [tags[first:last] for first, last in group_by_text(tokens, selected)]


def find_hashtag_spans(text: str) -> list[tuple[int, int]]:
    """Return each hashtag's start and end index, including its hash sign."""
    tokens = analyze([text])
    selected = tokens.kinds == HASHTAG
    return list(zip(tokens.starts[selected].tolist(), tokens.ends[selected].tolist(), strict=True))


def get_visible_texts(posts: Sequence[Post], tags: Collection[str] | None = None) -> list[str]:
    """Return the posts' texts, prepared for the analyser to hide `tags`, or all tags if it is None.

    The analyser knows only Twitter's grammar, but a feed may declare a tag such as `covid-19` or `d&d`, of which it
    would hide just the start. Those are removed here.

    >>> get_visible_texts([Post(id="1", text="New #Sci-Fi #books", hashtags=("sci-fi", "books"))])
    ['New #books']
    """
    texts = [post.text for post in posts]
    if tags is not None and not tags:
        return texts
    declared = set().union(*[post.hashtags for post in posts if post.hashtags])
    if unusual := find_unusual_tags(declared if tags is None else declared.intersection(tags)):
        for index, post in enumerate(posts):
            if post_tags := unusual.intersection(post.hashtags):
                texts[index] = _remove_spans(post.text, _find_declared_spans(post.text, post_tags))
    return texts


def find_unusual_tags(tags: Iterable[str]) -> frozenset[str]:
    """Return the `tags` that the analyser cannot hide, which are all that `get_visible_texts` needs."""
    return frozenset(tag for tag in tags if not _is_plain(tag))


def remove_hashtags(post: Post, tags: Container[str] | None = None) -> str:
    """Return the post's text without `tags`, or without any hashtag if it is None.

    >>> remove_hashtags(Post(id="1", text="What a great #golf round!"), {"golf"})
    'What a great round!'
    """
    text = _remove_spans(
        post.text, _find_declared_spans(post.text, [tag for tag in post.hashtags if tags is None or tag in tags])
    )
    return _remove_spans(
        text, [(a, b) for a, b in find_hashtag_spans(text) if tags is None or fold_tag(text[a:b]) in tags]
    )


def _is_plain(tag: str) -> bool:
    return (tag.isascii() and tag.isalnum()) or all(char.isalpha() or char.isdecimal() or char == "_" for char in tag)


def _find_declared_spans(text: str, tags: Collection[str]) -> list[tuple[int, int]]:
    """Return the spans of `tags` in `text`. Of two that start at one index, the longer is taken."""
    requested_tags, spans = set(tags), []
    # Accents may be written as combining characters, so a spelling can be longer than its tag.
    max_length = 3 * min(max(map(len, requested_tags), default=0), _MAX_TAG_LENGTH)
    for sign in _TAG_START.finditer(text):
        start = sign.end()
        ends = range(min(start + max_length, len(text)), start, -1)
        end = next(
            (end for end in ends if fold_tag(text[start:end]) in requested_tags and not _is_inside_word(text, end)),
            None,
        )
        if end:
            spans.append((sign.start(), end))
    return spans


def _is_inside_word(text: str, index: int) -> bool:
    return index < len(text) and _is_plain(text[index - 1 : index + 1])


def _remove_spans(text: str, spans: Sequence[tuple[int, int]]) -> str:
    segments, segment_start = [], 0
    for start, end in spans:
        segments.append(text[segment_start:start])
        segment_start = max(end, segment_start)
    return re.sub(" {2,}", " ", "".join(segments) + text[segment_start:]).strip() if spans else text
