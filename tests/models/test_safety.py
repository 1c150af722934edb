"""Models are thread-safe and copyable, and are validated when loaded from untrusted files."""

import copy
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.models.synthetic import FILLER, make_feed, make_post
from tweetcat.errors import ModelError
from tweetcat.models import Examples, FitOptions, get_model_class
from tweetcat.models.online.lessons import Lesson
from tweetcat.models.online.model import StreamModel
from tweetcat.models.online.tables import CLOCK, POST, WORD
from tweetcat.storage import StoredModel, load_model, save_model

pytestmark = pytest.mark.xdist_group("models")


@pytest.fixture(scope="module", params=["paper", "text", "stream"])
def model(request):
    return get_model_class(request.param).fit(Examples(*make_feed(600)), FitOptions())


@pytest.fixture(scope="module")
def stream():
    return StreamModel.fit(Examples(*make_feed(600)), FitOptions())


def test_concurrent_scoring_equals_sequential_scoring(model):
    batches = [
        [make_post(f"{original.text} new{seed}x{original.id}") for original in make_feed(700, seed)[0]]
        for seed in range(8)
    ] * 4
    with ThreadPoolExecutor(8) as pool:
        concurrent_scores = list(pool.map(model.predict_probabilities, batches))
    assert all(
        np.array_equal(scores, model.predict_probabilities(batch))
        for scores, batch in zip(concurrent_scores, batches, strict=True)
    )


def test_a_lesson_is_atomic_for_concurrent_readers(stream):
    query_posts = make_feed(300, seed=9)[0]
    # Enough new tags to make the tag table grow.
    lessons = [
        Lesson.from_posts(make_feed(300, n)[0], [["golf", f"tag{n}-{k}"] for k in range(300)]) for n in range(10)
    ]
    shared, reference = copy.copy(stream), copy.copy(stream)
    states = {reference.predict_probabilities(query_posts).tobytes()}
    for lesson in lessons:
        reference.apply_lesson(lesson)
        states.add(reference.predict_probabilities(query_posts).tobytes())
    with ThreadPoolExecutor(4) as pool:
        futures = []
        for lesson in lessons:
            futures += [pool.submit(shared.predict_probabilities, query_posts) for _ in range(6)]
            futures[-4].result()
            shared.apply_lesson(lesson)
    observed = {future.result().tobytes() for future in futures}
    assert len(observed) > 1 and observed <= states


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_predicts_the_same_as_its_original(model, clone):
    posts, labels = make_feed(100, seed=1)
    assert clone(model).predict(posts).to_label_lists() == model.predict(posts).to_label_lists() == labels


def test_learning_in_a_copy_does_not_change_the_original(stream):
    posts = make_feed(100, seed=1)[0]
    before = stream.predict_probabilities(posts)
    copy.copy(stream).apply_lesson(Lesson.from_posts(posts, [["other"]] * 100))
    assert np.array_equal(stream.predict_probabilities(posts), before)


def load_modified(model, directory, parameters=(), arrays=()):
    """Save `model` with `parameters` and `arrays` overridden and valid checksums, and load it."""
    original_parameters, original_arrays = model.export()

    class ModifiedModel:
        method = model.method

        def export(self):
            return original_parameters | dict(parameters), dict(original_arrays) | dict(arrays)

    save_model(StoredModel(ModifiedModel()), directory)
    return load_model(directory)


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda array: array[:-1],
        lambda array: array[:0],
        lambda array: array[None],
        lambda array: array.astype(np.float16),
    ],
    ids=["shorter", "empty", "nested", "retyped"],
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_any_array_of_the_wrong_shape_or_type_is_refused(model, corrupt):
    parameters, arrays = model.export()
    for name, array in arrays.items():
        with pytest.raises(ValueError):
            model.restore(parameters, {**arrays, name: corrupt(array)})


@pytest.mark.parametrize(
    "parameters", [{"categories": ["golf"]}, {"categories": ["a", "a", "b", "c"]}, {"cutoff": "high"}, {"cutoff": 7}]
)
def test_invalid_parameters_are_refused(model, parameters, tmp_path):
    with pytest.raises(ModelError, match="damaged"):
        load_modified(model, tmp_path, parameters)


@pytest.mark.parametrize(
    ("name", "dtype", "field", "value"),
    [
        ("entries", np.dtype([("category", "<u2"), ("weight", "<i2")]), "category", 4),
        ("fast_words", WORD, "tags", 10**6),
        ("fast_words", WORD, "tag_short", -1),
        ("fast_posts", POST, "tag_count", 25),
        ("fast_posts", POST, "length", np.nan),
        ("fast_clock", CLOCK, "posts", -1),
    ],
)
def test_an_index_out_of_range_is_refused(stream, name, dtype, field, value, tmp_path):
    array = stream.export()[1][name].copy()
    array.view(dtype)[field][0] = value
    with pytest.raises(ModelError, match="damaged"):
        load_modified(stream, tmp_path, arrays={name: array})


@pytest.mark.parametrize("method", ["paper", "text", "stream"])
def test_always_label_gives_the_likeliest_label_and_is_stored(method, tmp_path):
    save_model(
        StoredModel(get_model_class(method).fit(Examples(*make_feed(400, noise=0.3)), FitOptions(always_label=True))),
        tmp_path,
    )
    model, generator = load_model(tmp_path).model, random.Random(0)
    posts = [
        *make_feed(200, seed=1)[0],
        make_post(""),
        *(make_post(" ".join(generator.sample(FILLER, 3))) for _ in range(200)),
    ]
    expected = [[model.categories[best]] for best in model.predict_probabilities(posts).argmax(axis=1)]
    assert model.predict(posts).to_label_lists() == expected
