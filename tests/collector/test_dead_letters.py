"""`forget` and `replay`."""

import json

import pytest

from tests.collector.helpers import collect, make_line, make_lines, read_ids, read_records
from tests.support import DATA, needs_real_data, parse_json_lines, run_cli, run_process
from tweetcat.control.erasure import find_settled_letters
from tweetcat.errors import InputError
from tweetcat.log import Topic, open_log
from tweetcat.log.dead_letters import get_letter_id
from tweetcat.records import encode, make_dead_letter
from tweetcat_app.forgetting import forget_posts
from tweetcat_collector.deletion import read_requested_deletions
from tweetcat_collector.replay import replay_dead_letters


@pytest.fixture
def collected(settings, tmp_path):
    path = tmp_path / "posts.jsonl"
    path.write_text(
        make_lines(4) + make_line(4, author_id="8") + make_line(5)[:-3] + "\n" + make_line(6)[:20] + "\n{hopeless\n"
    )
    collect(settings, [path])
    return settings


def test_forget_takes_ids_lists_and_compliance_results(collected, tmp_path):
    results = tmp_path / "results"
    results.write_text('\ufeff{"id": "1", "action": "delete", "reason": "protected"}\r\n\r\n')
    result = run_process("forget", "0", results, "-", "--home", collected.home, input="2\n0\n")
    assert result.stderr == "Found and deleted 3 posts.\n"
    assert read_ids(collected) == ["3", "4"]
    assert read_ids(collected, Topic.DELETIONS) == ["0", "1", "2"]
    stored = b"".join(path.read_bytes() for path in collected.home.glob("log.sqlite*"))
    assert b"Post number 3" in stored
    assert b"Post number 1" not in stored


def test_forget_names_the_ids_that_it_did_not_find(collected):
    message = run_cli("forget", "1", "99", "--home", collected.home).stderr
    assert message.startswith("Found and deleted 1 post. No post was found for 1 id (99);")
    assert run_cli("forget", "1", "--home", collected.home).stderr.startswith("Found and deleted 0 posts. No post")


def test_forget_deletes_retweets_but_not_another_post_with_the_same_text(settings, tmp_path):
    text = "The caddie and the captain argued all the way up the eighteenth fairway about a lost ball #golf"
    original = {"id": "1", "text": text, "author_id": "ann"}
    path = tmp_path / "posts.jsonl"
    path.write_text(
        make_line(1, text, author_id="ann")
        + make_line(2, "RT @ann: The cad", retweeted_status=original)
        + make_line(3, f"RT @ann: #golf {text[:70]}…", referenced_tweets=[{"type": "retweeted", "id": "1"}])
        + make_line(4, f"RT @ann: {text}")
        + make_line(5, f"RT @ann: {text[:70]}…")
        + make_line(6, text)
        + make_line(7, "RT @bob: Another day on the course #golf")
    )
    run_cli("collect", path, "--keep-untagged", "--home", settings.home)
    assert run_cli("forget", "7", "--home", settings.home).stderr == "Found and deleted 1 post.\n"
    assert run_cli("forget", "1", "--home", settings.home).stderr == "Found and deleted 1 post, and 4 retweets.\n"
    assert sorted(read_ids(settings, Topic.DELETIONS)) == list("123457")
    path.write_text(make_line(8, f"RT @ann: {text}") + make_line(9, "RT @ann: The cad", retweeted_status=original))
    collect(settings, [path])
    assert read_ids(settings) == ["6"]


@pytest.mark.parametrize(
    ("payload", "arguments"),
    [
        ('{"id": "5", "text": "zebrafish', ["5"]),
        ('{"text": "zebrafish", "user": {"id_str": "31"}, "lang', ["--authors", "31"]),
        ('1512000000000000001,ann,"zebrafish', ["1512000000000000001"]),
        (
            '{"did":"did:plc:a","commit":{"rkey":"3k","record":{"text":"zebrafish',
            ["at://did:plc:a/app.bsky.feed.post/3k"],
        ),
    ],
)
def test_forget_erases_the_dead_letters_of_a_post_for_good(settings, payload, arguments):
    letters = [
        make_dead_letter(text.encode(), "cut off")
        for text in (payload, '{"id":"6","author_id":"5","in_reply_to_id":"5')
    ]
    outputs = {Topic.DEAD_LETTERS: [(None, encode(letter)) for letter in letters]}
    with open_log(settings) as log, log.open_writer("test") as writer:
        writer.append(outputs)
        run_cli("forget", *arguments, "--home", settings.home)
        writer.append(outputs)
        assert find_settled_letters(log, map(get_letter_id, letters)) == {get_letter_id(letters[0])}
    assert [record["payload"] for record in read_records(settings, Topic.DEAD_LETTERS)] == [letters[1].payload] * 2


def test_forget_takes_authors(collected):
    assert forget_posts(collected, read_requested_deletions(["7"], authors=True)).post_count == 4
    assert read_ids(collected) == ["4"]
    assert [(record["id"], record["author_id"]) for record in read_records(collected, Topic.DELETIONS)] == [(None, "7")]


@pytest.mark.parametrize(
    "argument",
    ["absent.jsonl", "1.51E+18", "1,2", "1;2", '"1"', "'1", "1.0", "", "https://x.com/i/status/1", "9" * 5000],
)
def test_forget_deletes_nothing_if_any_argument_is_invalid(collected, argument):
    with pytest.raises(InputError):
        forget_posts(collected, read_requested_deletions(["0", argument], authors=False))
    assert len(read_ids(collected)) == 5


def test_forget_refuses_a_file_of_posts(collected, tmp_path):
    with pytest.raises(InputError, match="line 1"):
        read_requested_deletions([str(tmp_path / "posts.jsonl")], authors=False)


@needs_real_data
def test_forget_reads_real_compliance_results(settings):
    settings.home.mkdir()
    path = DATA / "wire" / "twitter-v2" / "tweets_compliance.jsonl"
    run_cli("forget", path, "--home", settings.home)
    assert read_ids(settings, Topic.DELETIONS) == [result["id"] for result in parse_json_lines(path.read_text())]


def test_a_corrected_copy_is_collected_once(collected, tmp_path):
    tail = run_cli("tail", "--topic", "dead-letters", "--from-start", "--no-follow", "--home", collected.home)
    letters = parse_json_lines(tail.stdout)
    letters[0]["payload"] += '"}'
    letters[1]["payload"] = json.loads(make_line(6))
    copy = tmp_path / "letters.jsonl"
    copy.write_text("\n".join(map(json.dumps, letters)))
    first = run_cli("replay", copy, "--home", collected.home).stderr
    assert "Kept 2 of 3" in first
    assert "line 3 is still broken: not JSON" in first
    assert replay_dead_letters(collected, [str(copy)]).dropped == {"repeated": 2, "still broken": 1}
    assert read_ids(collected) == list("0123456")
    assert len(read_records(collected, Topic.DEAD_LETTERS)) == 3


@pytest.mark.parametrize("has_id", [True, False])
def test_replay_records_which_letter_it_settled_and_forget_erases_that_letter(collected, tmp_path, has_id):
    letters = read_records(collected, Topic.DEAD_LETTERS)
    corrected = letters[2] | {"payload": make_line(70)}
    if not has_id:
        del corrected["id"]
    (copy := tmp_path / "letters.jsonl").write_text(json.dumps(corrected))
    run_cli("replay", copy, "--home", collected.home)
    with open_log(collected) as log:
        assert find_settled_letters(log, [letter["id"] for letter in letters]) == {letters[2]["id"]}
    assert replay_dead_letters(collected, []).dropped == {"still broken": 2}
    run_cli("forget", "70", "--home", collected.home)
    assert read_records(collected, Topic.DEAD_LETTERS) == letters[:2]


def test_replay_applies_the_filter_that_each_letter_was_collected_under(settings, tmp_path):
    runs = {"a": ("en", "--keep-untagged"), "b": ("fi", "--language=fi"), "c": ("en", "--no-keep-untagged")}
    for name, (language, flag) in runs.items():
        path = tmp_path / f"{name}.jsonl"
        broken_line = make_line(name * 2, "#golf" if name == "b" else "No hashtag here", lang=language)[:-2]
        path.write_text(make_line(name, lang=language) + broken_line + "\n")
        run_cli("collect", path, flag, "--home", settings.home)
    letters = [letter | {"payload": letter["payload"] + "}"} for letter in read_records(settings, Topic.DEAD_LETTERS)]
    (copy := tmp_path / "letters.jsonl").write_text("\n".join(map(json.dumps, letters)))
    assert "Kept 2 of 3. Dropped: 1 no hashtag." in run_cli("replay", copy, "--home", settings.home).stderr
    assert read_ids(settings)[3:] == ["aa", "bb"]
    run_cli("replay", copy, "--keep-untagged", "--home", settings.home)
    assert read_ids(settings)[3:] == ["aa", "bb", "cc"]


def test_replay_leaves_a_letter_from_a_users_own_topic(collected, caplog):
    letter = make_dead_letter(make_line(9).encode(), "no text", service="worker", topic="tickets", offset=1)
    with open_log(collected) as log, log.open_writer("test") as writer:
        writer.append({Topic.DEAD_LETTERS: [(None, encode(letter))]})
    assert replay_dead_letters(collected, []).dropped == {"still broken": 4}
    assert "it came from the topic tickets" in caplog.text


def test_replay_without_files_retries_the_topic(collected):
    letters = [
        make_dead_letter(make_line(9).encode(), "an earlier release could not read this"),
        make_dead_letter(None, "null"),
    ]
    with open_log(collected) as log, log.open_writer("test") as writer:
        writer.append({Topic.DEAD_LETTERS: [(None, encode(letter)) for letter in letters]})
    assert [replay_dead_letters(collected, []).kept_count for _ in range(2)] == [1, 0]
    assert read_ids(collected).count("9") == 1


def test_replay_refuses_what_is_not_a_dead_letter(collected, tmp_path):
    with pytest.raises(InputError, match="line 1 is not a dead letter"):
        replay_dead_letters(collected, [str(tmp_path / "posts.jsonl")])
