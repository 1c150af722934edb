"""The review queue, with the true labels answering it."""

import numpy as np

from benchmarks.accuracy.topic_sets import LabeledSet
from benchmarks.common import Row
from tweetcat.models import Examples, FitOptions, fit_model
from tweetcat.models.active_learning import select_posts_to_judge
from tweetcat.records import Post
from tweetcat.settings.categories import Definition
from tweetcat.storage import StoredModel

VERDICT_COUNT, _REFIT_INTERVAL = 200, 40


def simulate(dataset: LabeledSet, seed: int) -> Row:
    """Start from the names, and take the categories in turn. The model is the distilled one that workers get.

    In a single-label set a verdict names the right category. Otherwise it is yes or no to the category asked about.
    """
    random, names = np.random.default_rng(seed), dataset.categories
    posts = [Post(id=str(index), text=row["text"]) for index, row in enumerate(dataset.train)]
    options = FitOptions(distill=True, always_label=dataset.is_single_label, beta=0.5 if dataset.is_single_label else 1)
    texts = np.array([post.text for post in posts], object)
    verdicts: dict[int, dict[str, bool]] = {}
    while True:
        judged = [(posts[index], answers) for index, answers in verdicts.items()]
        pool = [post for index, post in enumerate(posts) if index not in verdicts]
        examples = Examples([], [], unlabeled=pool, definitions=dict.fromkeys(names, Definition()), verdicts=judged)
        model = fit_model("semantic", examples, options)
        if len(verdicts) >= VERDICT_COUNT:
            return dataset.score_model(StoredModel(model))
        scores, pool_indices = model.predict_probabilities(pool), np.array([int(post.id) for post in pool])
        for query_number in range(len(verdicts), len(verdicts) + _REFIT_INTERVAL):
            column, is_open = query_number % len(names), ~np.isin(pool_indices, list(verdicts))
            judged_texts = {
                texts[index]: answers[names[column]] for index, answers in verdicts.items() if names[column] in answers
            }
            get_texts = texts[pool_indices[is_open]].take
            (row,) = select_posts_to_judge(scores[is_open, column], model.cutoff, 1, random, get_texts, judged_texts)
            chosen = int(pool_indices[is_open][row])
            truth = dataset.train[chosen]["labels"]
            verdicts[chosen] = {name: name in truth for name in (names if dataset.is_single_label else [names[column]])}
