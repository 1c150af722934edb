import dataclasses
import re

from tests.support import read_manual_section
from tweetcat.settings import Settings

ROWS = dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", read_manual_section("settings.md", "Settings"), re.MULTILINE))


def test_the_page_lists_every_key_and_no_other():
    assert set(ROWS) == {field.name for field in dataclasses.fields(Settings)}


def test_the_page_has_the_right_numbers():
    numbers = {key: value for key, value in vars(Settings()).items() if type(value) in (int, float)}
    assert {key: float(ROWS[key]) for key in numbers} == numbers
