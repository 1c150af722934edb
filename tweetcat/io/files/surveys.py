"""Survey tools' exports, which have two or three header rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from tweetcat.io.sources.columns import normalize_name

Rows = Sequence[Sequence[str]]

_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']\s*:\s*["']([^"']*)""")
#: The ImportId of a text question. The "Other" box of a choice question has one more number.
_TEXT_QUESTION = re.compile(r"QID\d+[_-]TEXT")
_QUALTRICS_FIELDS = ("responseid", "startdate", "enddate", "recordeddate")
_OPEN_ENDED = "Open-Ended Response"


@dataclass(frozen=True, kw_only=True)
class Survey:
    """A survey's header. Columns are given by their index."""

    #: The number of header rows after the first.
    extra_rows: int
    #: The question that each column belongs to, or an empty string.
    questions: Sequence[str]
    #: The columns that the tool marks as free text.
    open_ended: Sequence[int] = ()
    choices: dict[int, str] = field(default_factory=dict)
    id_column: int | None = None
    day_first: bool | None = None


def find_survey(rows: Rows) -> Survey | None:
    """Return the survey whose header begins at the first of these rows, if there is one."""
    if len(rows) < 2:
        return None
    width = len(rows[0])
    padded = [[*row, *[""] * width][:width] for row in [*rows[:3], []]]
    return _match_qualtrics(*padded[:3]) or _match_survey_monkey(*padded[:2])


def _match_qualtrics(names: list[str], second_row: list[str], third_row: list[str]) -> Survey | None:
    """Match rows of names, questions and ImportIds.

    Workbooks and old exports lack the last, and users delete either.
    """
    questions = [""] * len(names) if _parse_import_ids(second_row) else second_row
    if import_ids := _parse_import_ids(second_row) or _parse_import_ids(third_row):
        open_ended = [index for index, name in enumerate(import_ids) if _TEXT_QUESTION.fullmatch(name)]
        return Survey(extra_rows=1 if _parse_import_ids(second_row) else 2, questions=questions, open_ended=open_ended)
    if names[:2] == ["V1", "V2"] and normalize_name(second_row[0]) == "responseid":
        return Survey(extra_rows=1, questions=questions, id_column=0)
    for name, question, answer in zip(map(normalize_name, names), second_row, third_row, strict=True):
        repeats_name = name in _QUALTRICS_FIELDS and normalize_name(question) == name
        is_translated = name == "responseid" and answer.startswith("R_") and not re.match(r"R_|$", question)
        if (repeats_name or is_translated) and names != second_row:
            return Survey(extra_rows=1, questions=questions)
    return None


def _parse_import_ids(row: list[str]) -> list[str]:
    import_ids = [match[1] if (match := _IMPORT_ID.match(cell)) else "" for cell in row]
    return import_ids if any(import_ids) else []


def _match_survey_monkey(names: list[str], second_row: list[str]) -> Survey | None:
    """Match a row of questions and a row of answer types or choices.

    A question with several columns names only its first.
    """
    has_blank_id = any(
        normalize_name(name) == "respondentid" and not cell for name, cell in zip(names, second_row, strict=True)
    )
    has_choices = any(choice and not name for name, choice in zip(names, second_row, strict=True))
    is_open = any(name and kind == _OPEN_ENDED for name, kind in zip(names, second_row, strict=True))
    if not (is_open or has_choices or "Response" in second_row):
        return None
    # A first response could contain those words too, but it would have an id.
    if not (has_blank_id or (is_open and second_row[0] in ("", _OPEN_ENDED))):
        return None
    questions = list(names)
    for index in range(1, len(names)):
        questions[index] = names[index] or (questions[index - 1] if second_row[index] else "")
    return Survey(
        extra_rows=1,
        questions=questions,
        open_ended=[index for index, kind in enumerate(second_row) if kind == _OPEN_ENDED],
        choices={index: cell for index, cell in enumerate(second_row) if cell not in ("", "Response", _OPEN_ENDED)},
        day_first=False,
    )
