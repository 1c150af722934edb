"""The posts and tokens that have been spent, by budget scope."""

import msgspec

from tweetcat.control.store import StoredMap, make_json_codec


class Usage(msgspec.Struct):
    posts: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    #: In a scope of files, the posts that were sent for each definition digest.
    posts_by_definition: dict[str, int] = {}


#: The trainer's scopes are "files" and each UTC date.
TRAINER_USAGE = StoredMap("llm/usage/trainer/", make_json_codec(Usage))
#: The scope of `train`, `evaluate`, `backtest` and the estimator is a digest of their posts.
INPUT_USAGE = StoredMap("llm/usage/input/", make_json_codec(Usage))
