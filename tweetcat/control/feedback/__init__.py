"""User feedback: category definitions, and verdicts on posts."""

from tweetcat.control.feedback.categories import Category, CategoryIndex
from tweetcat.control.feedback.store import HAS_DEFINITIONS, FeedbackStore
from tweetcat.control.feedback.table import read_categories
from tweetcat.control.feedback.verdicts import Draw, Feedback, JudgedPost, SampledPost, Verdict, make_post_from_text

__all__ = [
    "HAS_DEFINITIONS",
    "Category",
    "CategoryIndex",
    "Draw",
    "Feedback",
    "FeedbackStore",
    "JudgedPost",
    "SampledPost",
    "Verdict",
    "make_post_from_text",
    "read_categories",
]
