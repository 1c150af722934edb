from datetime import UTC, datetime

import msgspec
import numpy as np
import pytest

from tests.models.synthetic import FILLER, make_feed, make_post, measure_precision_and_recall
from tweetcat.errors import ModelError
from tweetcat.models import Examples, FitOptions
from tweetcat.models.online import reranker, reranker_fitting
from tweetcat.models.online import statistics as statistics_module
from tweetcat.models.online.candidates import FEATURES, MAX_CANDIDATES, CandidateTags
from tweetcat.models.online.corrections import Corrections, UpdateSchedule
from tweetcat.models.online.lessons import Lesson
from tweetcat.models.online.model import StreamModel
from tweetcat.models.online.statistics import OnlineStatistics
from tweetcat.models.weighting.formulas import compute_bns

pytestmark = pytest.mark.xdist_group("models")


def make_drifting_feed(gap=300.0, waves=30):
    """Return a feed whose topics appear and disappear, so that the reranker trains on new tags."""
    posts, labels = [], []
    for wave in range(waves):
        topics = {f"topic{n}": " ".join(f"t{n}w{word}" for word in range(5)) for n in range(wave, wave + 3)}
        for sample, post_labels in zip(*make_feed(50, wave, topics=topics), strict=True):
            posts.append(make_post(sample.text, len(posts), sample.author_id, gap and len(posts) * gap))
            labels.append(post_labels)
    return posts, labels


@pytest.fixture(scope="module")
def exported():
    return StreamModel.fit(Examples(*make_drifting_feed()), FitOptions()).export()


@pytest.fixture
def model(exported):
    return StreamModel.restore(*exported)


def test_a_new_tag_is_predicted_without_a_refit(model):
    posts, labels = make_feed(60, topics={"quake": "tremor epicentre aftershock richter"}, gap=None)
    assert measure_precision_and_recall(model, posts[20:], labels[20:])[1] == 0
    assert not model.filter_categories(["quake", "unheard"])
    model.apply_lesson(Lesson.decode(Lesson.from_posts(posts[:20], labels[:20]).encode()))
    assert measure_precision_and_recall(model, posts[20:], labels[20:])[1] > 0.8
    assert model.filter_categories(["quake", "unheard"]) == {"quake"}


def test_a_learned_post_is_not_evidence_for_itself(model):
    def find_similar_evidence(query):
        return [entry.value for entry in model.explain(query, "quake") if entry.kind == "similar"]

    first, second = (
        make_post(f"tremor epicentre aftershock richter {end}", author=end) for end in ("here", "now there too")
    )
    model.apply_lesson(Lesson.from_posts([first], [["quake"]]))
    assert find_similar_evidence(second) and not find_similar_evidence(first)


def test_one_account_cannot_make_a_category_between_refits(model):
    posts = [make_post(f"buy now {number}", number, author="spammer") for number in range(500)]
    model.apply_lesson(Lesson.from_posts(posts, [["scam"]] * 500))
    assert not model.filter_categories(["scam"])


def make_flood(make_text, gap=None):
    posts = [
        make_post(make_text(number), number, f"bot{number}", gap and 10**6 + number * gap) for number in range(600)
    ]
    return Lesson.from_posts(posts, [["scam"]] * len(posts))


@pytest.mark.parametrize("gap", [None, 1, 86_400])
def test_a_flood_of_unrelated_posts_does_not_spread_its_tag(model, gap):
    random = np.random.default_rng(0)
    words = np.array(" ".join(sample.text for sample in make_drifting_feed()[0]).split())
    model.apply_lesson(make_flood(lambda _: " ".join(random.choice(words, 12)), gap))
    queries = [make_post(" ".join(random.choice(words, 12)), author=f"new{number}") for number in range(400)]
    assert sum("scam" in labels for labels in model.predict(queries).to_label_lists()) < 4


def test_a_flood_of_related_posts_spreads_its_tag_to_similar_posts(model):
    model.apply_lesson(make_flood(lambda number: f"the dam has burst, says witness{number}"))
    queries = [make_post("is it true that the dam burst?"), make_post(" ".join(FILLER[:8]))]
    assert ["scam" in labels for labels in model.predict(queries).to_label_lists()] == [True, False]


def test_every_tag_of_a_long_block_is_predicted():
    posts, _ = make_feed(1500)
    blocks = [[f"block{sample.author_id}-{number}" for number in range(20)] for sample in posts]
    model = StreamModel.fit(Examples(posts, blocks), FitOptions(categories=()))
    assert sorted(model.predict(posts[-1:]).to_label_lists()[0]) == sorted(blocks[-1])


def test_a_replay_equals_alternating_predict_and_learn(exported):
    posts, labels = make_feed(40, topics={"quake": "tremor epicentre aftershock richter"}, gap=None)
    learned_counts, stepwise, expected = np.arange(40) // 3 * 3, StreamModel.restore(*exported), []
    for start in range(0, 40, 3):
        expected += stepwise.predict(posts[start : start + 3]).scores.tolist()
        stepwise.apply_lesson(Lesson.from_posts(posts[start : start + 3], labels[start : start + 3]))
    predictions = StreamModel.restore(*exported).replay(
        posts, Lesson.from_posts(posts, labels), learned_counts, np.arange(40)
    )
    assert predictions.scores.tolist() == pytest.approx(expected, abs=1e-4)
    assert (predictions.to_label_lists()[0], predictions.to_label_lists()[-1]) == ([], ["quake"])


def test_a_recurring_error_is_corrected(model):
    posts, labels = (column[-25:] for column in make_drifting_feed())
    hashed = Lesson.from_posts(posts, labels).hashed
    candidates = model.statistics.find_candidate_tags(hashed, np.zeros((25, 0), np.float32), np.zeros(0, np.uint32))
    logits, targets = np.zeros(len(candidates.tags), np.float32), candidates.tags == candidates.tags[0]
    corrections = Corrections.create_empty()
    for _ in range(10):
        corrections.apply_schedule(
            hashed, candidates, logits, targets, UpdateSchedule.from_posts(hashed, is_update=True)
        )
    assert ((corrections.compute_shifts(hashed, candidates, logits) > 0) == targets).all()


def test_a_refit_retains_nothing_of_earlier_posts(model):
    posts, labels = zip(
        *(pair for pair in zip(*make_drifting_feed(), strict=True) if "topic30" not in pair[1]), strict=True
    )
    refitted = model.refit(Examples(posts, labels), FitOptions())
    assert "topic30" not in refitted.statistics.names + refitted.categories
    assert not any(term.startswith("t30w") for terms in refitted.svms.top_terms for term, _ in terms)
    assert min(measure_precision_and_recall(refitted, posts[-25:], labels[-25:])) > 0.8


def test_author_history_alone_labels_only_a_tagged_post():
    posts, _ = make_feed(1500)
    author_tags = [[f"district{sample.author_id}"] for sample in posts]
    model = StreamModel.fit(Examples(posts, author_tags), FitOptions())
    query = make_post(" ".join(FILLER[:5]), author="7")
    assert model.predict([query]).to_label_lists() == [["district7"]]
    assert model.explain(query, "district7")[0].kind == "author"
    tagged = msgspec.structs.replace(query, hashtags=("anything",))
    assert model.predict_on_feed([tagged, query]).to_label_lists() == [["district7"], []]


def test_an_untagged_post_is_labelled_on_text_evidence(model):
    posts, labels = (column[-25:] for column in make_drifting_feed())
    assert model.predict_on_feed(posts).to_label_lists() == model.predict(posts).to_label_lists() == labels


@pytest.mark.parametrize("gap", [0.0003, 86_400.0, None])
def test_accuracy_is_independent_of_the_feeds_rate(gap):
    posts, labels = make_drifting_feed(gap)
    model = StreamModel.fit(Examples(posts[:-25], labels[:-25]), FitOptions())
    assert min(measure_precision_and_recall(model, posts[-25:], labels[-25:])) > 0.8


def test_invalid_and_late_timestamps_do_not_erase_the_statistics(model):
    recent, labels = (column[-25:] for column in make_drifting_feed())
    years = [9999, 1, 1970, 9999, 9999, 2024] * 2
    outliers = [msgspec.structs.replace(make_post("hm"), created_at=datetime(year, 6, 1, tzinfo=UTC)) for year in years]
    assert np.isfinite(model.predict_probabilities(outliers)).all()
    model.apply_lesson(Lesson.from_posts(outliers, [[]] * len(outliers)))
    assert min(measure_precision_and_recall(model, recent, labels)) > 0.8


def test_memory_is_bounded_on_an_endless_feed(model, monkeypatch):
    monkeypatch.setattr(statistics_module, "MAX_TAGS", 2048)
    sizes = []
    for start in range(0, 60_000, 20_000):
        numbers = range(start, start + 20_000)
        model.apply_lesson(
            Lesson.from_posts([make_post(f"a{n} b{n} c{n}", n, f"u{n}") for n in numbers], [[f"t{n}"] for n in numbers])
        )
        sizes.append((len(model.statistics.names), sum(array.nbytes for array in model.export()[1].values())))
    assert sizes[0] == sizes[1] == sizes[2]


def test_online_statistics_are_independent_of_lesson_size(exported):
    posts, labels = make_feed(5000, seed=5)
    one_shot, stepwise = StreamModel.restore(*exported), StreamModel.restore(*exported)
    one_shot.apply_lesson(Lesson.from_posts(posts, labels))
    for start in range(0, 5000, 700):
        stepwise.apply_lesson(Lesson.from_posts(posts[start : start + 700], labels[start : start + 700]))
    assert all(
        np.array_equal(table, stepwise.statistics.export()[name])
        for name, table in one_shot.statistics.export().items()
    )


def test_scores_follow_a_feed_that_has_become_less_predictable():
    model = StreamModel.fit(Examples(*make_feed(1500, noise=0.2)), FitOptions())
    posts, labels = make_feed(3000, seed=1, noise=0.35)
    for start in range(0, 3000, 50):
        model.apply_lesson(Lesson.from_posts(posts[start : start + 50], labels[start : start + 50]))
    restored = StreamModel.restore(*model.export())
    assert restored.drift < 0
    posts, labels = make_feed(2000, seed=2, noise=0.35)
    best = restored.predict_probabilities(posts).max(axis=1)
    assert best.mean() == pytest.approx(1 - 0.35 * 3 / 4, abs=0.06)


def test_the_online_flwcd_is_the_papers_on_decayed_counts():
    posts = (
        [make_post("putt went in, wow")] * 3 + [make_post("putt it back")] + [make_post(f"other{n}") for n in range(6)]
    )
    lesson = Lesson.from_posts(posts, [["golf"]] * 3 + [["misc"]] * 7)
    statistics = OnlineStatistics.create_empty(lesson.hashed.times)
    statistics.add_posts(lesson.hashed, statistics.encode_labels(lesson.labels))
    queries = Lesson.from_posts([make_post("putt")], []).hashed
    candidates = statistics.find_candidate_tags(queries, np.zeros((1, 0), np.float32), np.zeros(0, np.uint32))
    features = candidates.features[candidates.tags.tolist().index(statistics.names.index("golf"))]
    assert features[FEATURES.index("flwcd_long")] == pytest.approx(
        compute_bns(3 / 4, 1 / 8) * (3 / 5) * (1 / 3), rel=0.02
    )


def test_a_damaged_lesson_is_refused():
    encoded = Lesson.from_posts(*make_feed(3)).encode()
    version, arrays, labels = msgspec.msgpack.decode(encoded)
    shortened = msgspec.msgpack.encode((version, [*arrays[:2], arrays[2][:8], *arrays[3:]], labels))
    for data, message in [(encoded[:-9], "damaged"), (shortened, "damaged"), (b"\x93\x02\x90\x90", "Upgrade")]:
        with pytest.raises(ModelError, match=message):
            Lesson.decode(data)


def run_reference_network(network, inputs, present):
    first = np.maximum(inputs.astype(float) @ network.first + network.first_bias, 0) * present[..., None]
    context = first.max(axis=1, keepdims=True) @ network.context
    logits = (
        np.maximum(first @ network.second + context + network.second_bias, 0) @ network.output + network.output_bias
    )
    return present / (1 + np.exp(-logits))


def test_the_reranker_and_its_gradients_match_a_reference_network(model):
    random = np.random.default_rng(0)
    arrays = [random.normal(0, 0.2, weights.shape).astype(np.float32) for weights in model.reranker[1:]]
    network = reranker.Reranker(model.reranker.scaling, *arrays)
    present = np.arange(MAX_CANDIDATES) < np.arange(MAX_CANDIDATES + 1)[:, None]
    inputs, targets = random.random((*present.shape, len(FEATURES)), np.float32), random.random(present.shape) < 0.4
    targets &= present
    offsets = np.append(0, present.sum(axis=1).cumsum())
    candidates = CandidateTags(offsets, np.ones(present.sum(), np.uint32), inputs[present])
    reranker.scale_features(flat := inputs.reshape(-1, len(FEATURES)), network.scaling, flat)
    assert network.predict_probabilities(candidates) == pytest.approx(
        run_reference_network(network, inputs, present)[present], abs=1e-5
    )

    gradients = reranker.Reranker(network.scaling, *map(np.zeros_like, arrays))
    scratch = reranker.allocate_layers(), reranker_fitting.allocate_deltas()
    scaled, posts = candidates._replace(features=inputs[present]), np.arange(len(present))
    reranker_fitting.add_gradients(network, scaled, targets[present], posts, *scratch, gradients)
    float64_network = reranker.Reranker(*(weights.astype(float) for weights in network))

    def compute_loss():
        probabilities = run_reference_network(float64_network, inputs, present)
        return -np.log(np.where(targets, probabilities, 1 - probabilities)).sum()

    for weights, gradient in zip(float64_network[1:], gradients[1:], strict=True):
        before, largest_index = compute_loss(), np.abs(gradient).argmax()
        weights.flat[largest_index] += 1e-6
        assert (compute_loss() - before) / 1e-6 == pytest.approx(gradient.flat[largest_index], rel=1e-3)


@pytest.mark.parametrize("post_count", [1, 6, 7, 39, 40, 41, 100])
def test_an_authors_last_forty_posts_are_counted(post_count):
    posts = [make_post(f"w{n}", n, author=str(n % 3)) for n in range(3 * post_count)]
    lesson = Lesson.from_posts(posts, [[f"tag{n % 3}"] for n in range(len(posts))])
    statistics = OnlineStatistics.create_empty(lesson.hashed.times)
    statistics.add_posts(lesson.hashed, statistics.encode_labels(lesson.labels))
    queries = Lesson.from_posts([make_post("new", author=author) for author in ("1", "stranger", None)], []).hashed
    candidates = statistics.find_candidate_tags(queries, np.zeros((3, 0), np.float32), np.zeros(0, np.uint32))
    assert ([statistics.names[tag] for tag in candidates.tags], candidates.get_post_indices().tolist()) == (
        ["tag1"],
        [0],
    )
    assert candidates.features[0, FEATURES.index("history_posts")] == min(post_count, 40)
