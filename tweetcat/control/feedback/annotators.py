"""People's verdicts together with an LLM's answers, which people's override."""

from collections import defaultdict

from tweetcat.control.feedback.verdicts import Feedback, Verdict
from tweetcat.control.llm.answers import AnswerSet

#: An answer is about a text, of which it holds only this many characters.
ANSWERED_TEXT_LENGTH = 2_000


def list_llm_verdicts(feedback: Feedback, answers: AnswerSet) -> list[Verdict]:
    """Return the answers for the current categories, oldest first, except where a person has judged the same text."""
    if not (llm_verdicts := answers.list_verdicts(feedback.categories.definitions)):
        return []
    judged_names: dict[str, set[str]] = defaultdict(set)
    for judged in feedback.judged.values():
        judged_names[judged.post.text[:ANSWERED_TEXT_LENGTH]].update(judged.labels)
    verdicts = []
    for post, labels, annotator, at, _ in llm_verdicts:
        overridden_names = judged_names.get(post.text, ())
        if labels := {name: is_about for name, is_about in labels.items() if name not in overridden_names}:
            verdicts.append(Verdict(post, labels, at=at, annotator=annotator))
    return verdicts
