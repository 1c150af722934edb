import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import DATA, needs_real_data
from tweetcat.records import fold_tag
from tweetcat.text.copies import copy_keys
from tweetcat.text.hashtags import extract_hashtags, find_hashtag_spans
from tweetcat.text.tokens import ALL_TAGS, LINK, analyze, make_hashtag_filter
from tweetcat.text.words import extract_plain_words, split_fragments

edge_case_text = st.text(st.sampled_from([*"ab1 #＃@.,:/'&_-\n\0éßि️⃣😀\ud800", "w", "\ufeff"]), max_size=40) | st.text()


@needs_real_data
def test_twitters_conformance_cases():
    cases = yaml.safe_load((DATA / "hashtags" / "twitter-text-extract.yml").read_text("utf-8"))["tests"]
    for case in cases["hashtags"] + cases["hashtags_from_astral"]:
        text = case["text"]
        assert [text[start + 1 : end] for start, end in find_hashtag_spans(text)] == case["expected"], case[
            "description"
        ]
    for case in cases["hashtags_with_indices"]:
        assert find_hashtag_spans(case["text"]) == [tuple(tag["indices"]) for tag in case["expected"]]


@pytest.mark.parametrize(
    ("text", "tags"),
    [
        ("#1st of many", ("1st",)),
        ("#2026 #3_4 word#tag &#39; #a#b", ()),
        ("#️⃣ is a key", ()),
        ("see example.com/#part and https://example.com/a#b", ()),
        ("https://t.co/abc #after", ("after",)),
        ("The end.#next", ("next",)),
        ("🎉#party ＃Wide", ("party", "wide")),
        ("#महात्मा #తెలుగు", ("महात्मा", "తెలుగు")),
        ("#cafe\u0301 #CAFÉ", ("café",)),
    ],
)
def test_hashtag_grammar(text, tags):
    assert extract_hashtags([text]) == [tags]


def test_words_keep_marks_apostrophes_and_decimals():
    assert extract_plain_words(["नमस्ते दुनिया @me Don’t pay $1,200.50!"]) == ["नमस्ते दुनिया don't pay 1,200.50"]


def test_links_split_no_fragment_but_a_missing_space_does():
    assert split_fragments(["read bit.ly/x or Vaccines.gov now.Then rest"]) == [
        [["read", "or", "now"], ["then", "rest"]]
    ]


def test_links_to_one_host_are_one_token():
    tokens = analyze(["https://example.com/a?b=1", "http://EXAMPLE.com/other.", "example.com"])
    assert len(set(tokens.hashes[tokens.kinds == LINK])) == 1


@pytest.mark.parametrize("hide", [ALL_TAGS, make_hashtag_filter(["golf", "strasse", "café"])])
def test_a_hidden_tag_is_omitted_from_the_tokens(hide):
    tagged = analyze(["#Straße a great #GOLF round #cafe\u0301"], hide)
    assert tagged.hashes.tolist() == analyze(["a great round"]).hashes.tolist()


def test_retweets_and_copies_share_a_key():
    keys = copy_keys(["Big win! #nba https://t.co/a", "RT @fan: big win #NBA https://t.co/b", "Big win! #nfl"])
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize("read", [copy_keys, extract_hashtags, split_fragments, extract_plain_words])
def test_batch_results_equal_single_results(read):
    texts = [f"Word {n}, {chr(0x4E00 + n)}" + f" #tag{n}" * (n % 3) for n in range(1300)]
    assert list(read(texts)) == [read([text])[0] for text in texts]
    assert len(read([])) == 0


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(edge_case_text, max_size=5))
def test_a_text_is_analysed_the_same_alone_and_in_a_batch(texts):
    batch = analyze(texts)
    for index, text in enumerate(texts):
        first, last = batch.offsets[index : index + 2]
        assert batch.hashes[first:last].tolist() == analyze([text]).hashes.tolist()
        assert (batch.ends[first:last] < batch.characters.bounds[index + 1]).all()


@settings(derandomize=True, deadline=None, max_examples=300)
@given(edge_case_text)
def test_every_tag_that_is_extracted_can_be_hidden(text):
    (tags,) = extract_hashtags([text])
    assert len(analyze([text], make_hashtag_filter(tags)).hashes) == len(analyze([text]).hashes) - len(
        find_hashtag_spans(text)
    )


@pytest.mark.parametrize("selector", ["\ufe0f", "\ufe0e", "\ufe0f\ufe0f"])
def test_a_variation_selector_after_a_hashtag_is_not_part_of_it(selector):
    text = f"great #Golf{selector} round #golf"
    assert extract_hashtags([text]) == [("golf",)]
    assert fold_tag(f"Golf{selector}") == "golf"
    assert analyze([text], make_hashtag_filter(["golf"])).hashes.tolist() == analyze(["great round"]).hashes.tolist()
