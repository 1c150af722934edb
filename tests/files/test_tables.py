import csv
import io
import lzma
from datetime import UTC, datetime

import openpyxl
import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from tests.files.helpers import encode_json_lines, get_texts, read_file
from tweetcat.errors import InputError
from tweetcat.io.files import ReadOptions, read_files
from tweetcat.io.files.writing import escape_formula, write_csv, write_xlsx

HEADER = ["id", "created_at", "text", "labels"]
ROWS = [
    ["1512000000000000001", "2022-04-07 14:05:00", 'A "fine", long\nround; #golf', "sport;Days out"],
    ["1512000000000000002", "2022-04-17 14:05:00", "", "other"],
    ["1512000000000000003", "2022-04-27 14:05:00", "café | tax", ""],
]


def format_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def write_workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def assert_reads_rows(path):
    chunk = read_file(path, label_column="labels")
    actual = [[post.id, f"{post.created_at:%F %T}", post.text] for post in chunk.posts]
    assert actual == [row[:3] for row in ROWS]
    assert (chunk.labels, chunk.dead_letters) == ([["sport", "Days out"], ["other"], None], [])


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + format_csv([HEADER, *ROWS]),
        format_csv([HEADER, *ROWS], lineterminator="\r", quoting=csv.QUOTE_ALL),
        "sep=;\n" + format_csv([HEADER, *ROWS], delimiter=";"),
        format_csv([HEADER, *ROWS], delimiter="\t"),
        format_csv([HEADER, *ROWS], delimiter="|"),
        format_csv([["Tweets"], ["Exported", "today"], [], HEADER, *ROWS]),
        format_csv([HEADER, [], ROWS[0], [""] * 4, HEADER, *ROWS[1:], []]),
        format_csv([[" ID", "Created At", "TEXT ", "Labels"], *ROWS]),
        format_csv([[*row, "", ""] for row in [HEADER, *ROWS]]),
        format_csv([HEADER, *ROWS], quoting=csv.QUOTE_ALL).replace('","', '", "'),
        format_csv([HEADER, *([f'="{row[0]}"', *row[1:]] for row in ROWS)]),
    ],
    ids=range(11),
)
def test_a_table_as_people_save_it(save, content):
    assert_reads_rows(save("a.csv", content))


@pytest.mark.parametrize(
    "time_format",
    [
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y %H:%M",
        "%Y/%m/%d %H:%M",
        "%d-%b-%Y %H:%M",
        "%B %d, %Y %H:%M",
        "%a, %d %b %Y 10:%M EDT",
        "%Y-%m-%d 16:%M GMT+2",
        "%Y%m%d%H%M%S",
        lambda time: time.timestamp(),
        lambda time: int(time.timestamp() * 1000),
        lambda time: time.timestamp() / 86400 + 25569,
    ],
)
def test_date_spellings(save, time_format):
    format_time = time_format if callable(time_format) else lambda time: time.strftime(time_format)
    rows = [[row[0], format_time(datetime.fromisoformat(row[1] + "Z")), *row[2:]] for row in ROWS]
    assert_reads_rows(save("a.csv", format_csv([HEADER, *rows])))


def test_an_ambiguous_date_is_not_guessed(save):
    path = save("a.csv", "date,time,text\n01/02/2024,10:30,hello\n")
    with pytest.raises(InputError, match=r"line 2: .*01/02/2024.*--day-first"):
        read_file(path)
    assert read_file(path, day_first=True).posts[0].created_at == datetime(2024, 2, 1, 10, 30, tzinfo=UTC)
    assert read_file(path, time_column="none").posts[0].created_at is None


def test_part_of_a_date_is_not_completed(save, caplog):
    assert read_file(save("a.csv", "date,text\nMarch,hello\n")).posts[0].created_at is None
    assert "'March' is not a date" in caplog.text


def test_a_workbook_with_a_title_and_other_sheets(tmp_path):
    rows = [[None, row[0], datetime.fromisoformat(row[1]), *row[2:]] for row in ROWS]
    assert_reads_rows(
        write_workbook(tmp_path / "a.xlsx", Notes=[["Wave 1"]], Data=[["Survey"], [], [None, *HEADER], [], *rows])
    )


def test_a_workbook_with_texts_on_two_sheets_asks_which(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", One=[["text"], ["a"]], Two=[["text"], ["=) happy"], [42]])
    with pytest.raises(InputError, match="--sheet one of: 'One', 'Two'"):
        read_file(path)
    assert get_texts(read_file(path, sheet="two")) == ["=) happy", "42"]


def test_parquet_keeps_ids_in_a_column_with_blanks(tmp_path):
    columns = {
        "id": [1512000000000000001, None],
        "text": ["a", None],
        "created_at": pyarrow.array([1649340303000000001, None], pyarrow.timestamp("ns", "UTC")),
        "labels": [["x", "y"], []],
    }
    parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet")
    chunk = read_file(tmp_path / "a.parquet", label_column="labels")
    assert (chunk.posts[0].id, chunk.posts[0].created_at.year) == ("1512000000000000001", 2022)
    assert (get_texts(chunk), chunk.labels) == (["a", ""], [["x", "y"], []])


@pytest.mark.parametrize(
    "ids", [["1.51282E+18"], ["1,51282E+18"], ["1.512818385125585e+18"], ["1512818385125580000", "1409305730285460000"]]
)
def test_rounded_ids_are_refused(save, ids):
    path = save("a.csv", format_csv([["id", "text"], *([key, "hello"] for key in ids)]))
    with pytest.raises(InputError, match="rounded by a spreadsheet"):
        read_file(path)
    assert len(read_file(path, id_column="none").posts) == len(ids)


def test_an_id_that_a_workbook_holds_as_a_number_is_refused(tmp_path):
    with pytest.raises(InputError, match="rounded by a spreadsheet"):
        read_file(write_workbook(tmp_path / "a.xlsx", Data=[["id", "text"], [1512818385125584913, "hello"]]))


def test_unusual_and_missing_columns(save):
    path = save("a.csv", "Nr,Q7\n1,hello\n")
    with pytest.raises(InputError, match="--text-column one of: 'Nr', 'Q7'"):
        read_file(path)
    with pytest.raises(InputError, match="no column 'codes'"):
        read_file(path, text_column="q7", label_column="codes")
    assert [(post.id, post.text) for post in read_file(path, text_column="q7", id_column="nr").posts] == [
        ("1", "hello")
    ]


def test_unbalanced_quotes_lose_no_rows(save):
    lines = ['"Never closed', '"Quoted" at first', 'six feet 2"', '"Opened here', 'closed here"']
    assert get_texts(read_file(save("a.tsv", "id\ttext\n" + "".join(f"1\t{line}\n" for line in lines)))) == lines


@pytest.mark.parametrize(("name", "write"), [("a.csv", write_csv), ("a.xlsx", write_xlsx)])
@pytest.mark.parametrize("columns", [("id", "text", "age"), ("text", "id", "age")])
def test_rows_of_units_and_totals_are_not_posts(tmp_path, caplog, name, write, columns):
    rows = [{"id": 1, "text": "Total", "age": 30}, {"id": 2, "age": 1.5}, {"id": 3, "text": "Total", "age": 40}]
    with (tmp_path / name).open("wb") as file:
        write([{"age": "(years)"}, *rows, {columns[0]: "Total", "age": 71.5}], file, columns=columns)
    with caplog.at_level("INFO", "tweetcat"):
        chunk = read_file(tmp_path / name)
    assert [(post.id, post.text) for post in chunk.posts] == [("1", "Total"), ("2", ""), ("3", "Total")]
    assert [message.partition("skipped ")[2] for message in caplog.messages] == [
        "a row of units: '(years)'.",
        "a row of totals: 'Total, 71.5'.",
    ]


@pytest.mark.parametrize("first_row", [",NA,", ",25,", ",,north"])
def test_a_first_row_with_a_blank_answer_is_a_post(save, first_row):
    path = save("a.csv", f"text,age,region\n{first_row}\nLate,30,south\nCold,40,north\n")
    assert get_texts(read_file(path)) == ["", "Late", "Cold"]


@pytest.mark.parametrize("compress", [bytes, lzma.compress])
def test_rows_far_from_the_start_decide_the_date_order_and_the_label_separator(save, compress):
    rows = [["01/02/2024", f"Answer {number}", "tax, war"] for number in range(1000)]
    rows += [["13/02/2024", "Last", code] for code in ("tax", "war")]
    path = save("a.csv", compress(format_csv([["date", "text", "code"], *rows]).encode()))
    chunk = read_file(path, label_column="code")
    assert (chunk.posts[0].created_at, chunk.labels[0]) == (datetime(2024, 2, 1, tzinfo=UTC), ["tax", "war"])


def test_a_ragged_row_is_a_dead_letter(save):
    chunk = read_file(save("a.csv", 'id,text\n1,"two\nlines"\n2,no, quotes\n3,fine\n'))
    assert (get_texts(chunk), [letter.line for letter in chunk.dead_letters]) == (["two\nlines", "fine"], [4])


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["a, b", "b", "a,c", "c"], [["a", "b"], ["b"], ["a", "c"], ["c"]]),
        (["1,0", "2,0", "1", "2", "0,0"], [["1"], ["2"], ["1"], ["2"], ["0"]]),
        (["1,0", "0", "1"], [["1", "0"], ["0"], ["1"]]),
        (["1,0", "1,2", "2,0", "2"], [["1", "0"], ["1", "2"], ["2", "0"], ["2"]]),
        (["a|b", "b|a"], [["a", "b"], ["b", "a"]]),
        (["Energy | Oil", "Yes, often", "Tax"], [["Energy | Oil"], ["Yes, often"], ["Tax"]]),
        (['["a;b", "C"]', "['a' 'b']", "[]", " "], [["a;b", "C"], ["a", "b"], [], None]),
    ],
)
def test_labels_in_one_cell(save, cells, labels):
    path = save("a.csv", format_csv([["text", "code"], *(["words", cell] for cell in cells)]))
    assert read_file(path, label_column="code").labels == labels


def test_labels_that_differ_in_case_or_spacing_are_merged_across_files(save, caplog):
    cells = ['"["" Tax""]"', "TAX;tax", "tax", "tax.", "Health  care", "war"]
    paths = [save("a.csv", "text,code\n" + "".join(f"words,{cell}\n" for cell in cells))]
    paths.append(save("b.csv", "text,code\nwords,Tax\nwords,health care\nwords,\n"))
    with caplog.at_level("INFO", "tweetcat"):
        chunks = list(read_files(paths, ReadOptions(label_column="code", known_labels=("War",))))
    assert [labels for chunk in chunks for labels in chunk.labels] == [
        *[["tax"]] * 4,
        *(["Health  care"], ["War"], ["tax"], ["Health  care"], None),
    ]
    assert "The label 'TAX' is read as 'tax'." in caplog.messages


def test_a_label_that_may_be_a_missing_value_gets_one_warning(save, caplog):
    path = save("a.csv", "text,code\na,tax\nb,NA\nc,NA\n")
    chunks = read_files([path], ReadOptions(label_column="code", chunk_size=1))
    assert [chunk.labels for chunk in chunks] == [[["tax"]], [["NA"]], [["NA"]]]
    assert [message.partition(".")[0] for message in caplog.messages] == ["'NA' is read as a label"]


def test_labels_in_json_keep_their_spelling(save):
    cells = [["A | b", " c;d"], [], None, 0, [{"label": "x", "score": 1}]]
    path = save(
        "a.jsonl",
        encode_json_lines([{"text": "no key"}, *({"id": "1", "text": "t", "labels": cell} for cell in cells)]),
    )
    assert read_file(path, label_column="labels").labels == [None, ["A | b", " c;d"], [], None, ["0"], ["x"]]


@pytest.mark.parametrize("columns", ["c_tax:c_war", "c_tax,c_war", "c_*"])
def test_one_column_for_each_code(save, columns):
    path = save("a.csv", "text,c_tax,c_war,age\na,1,0,30\nb,0,0,31\nc,,,32\nd,TRUE,x,33\nTotal,2,1,\n")
    chunk = read_file(path, label_column=columns)
    assert chunk.labels == [["c_tax"], [], None, ["c_tax", "c_war"]]
    assert [letter.line for letter in chunk.dead_letters] == [6]


def test_several_columns_that_hold_codes(save):
    path = save("a.csv", "text,code1,code2\na,tax,war\nb,12,\nc,,\n")
    assert read_file(path, label_column="code*").labels == [["tax", "war"], ["12"], None]


@pytest.mark.parametrize(("name", "write"), [("a.csv", write_csv), ("a.xlsx", write_xlsx)])
@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.text("=+-@'\"\n\r\t ,;#é1\1_") | st.sampled_from(["#N/A", "_x0041_", "-5"]), min_size=1))
def test_texts_and_ids_survive_a_round_trip(tmp_path_factory, name, write, original_texts):
    path = tmp_path_factory.getbasetemp() / name
    with path.open("wb") as file:
        write([{"id": 1512000000000000001, "text": text} for text in original_texts], file)
    assert [(post.id, post.text) for post in read_file(path).posts] == [
        ("1512000000000000001", text) for text in original_texts
    ]


def test_no_text_becomes_a_formula():
    rows = [{"=head": "=1+1"}, {"late": "@SUM(A1)"}]
    write_csv(rows, text := io.BytesIO())
    assert text.getvalue() == b"'=head,late\r\n'=1+1,\r\n,'@SUM(A1)\r\n"
    write_xlsx(rows, book := io.BytesIO())
    cells = [cell for row in openpyxl.load_workbook(book).active for cell in row if cell.value]
    assert [(cell.value, cell.data_type) for cell in cells] == [(v, "s") for v in ("=head", "late", "=1+1", "@SUM(A1)")]


@pytest.mark.parametrize(
    "number",
    ["-1e-05", "-.5", "-1,234.50", "+1.234,50", "-1 234", "-12,34,567", "-5.", "-2.5E+10", "-3%", " -4", -1e-05],
)
def test_a_signed_number_gets_no_apostrophe(number):
    write_csv([{"value": number}], output := io.BytesIO(), "\t")
    assert output.getvalue().decode() == f"value\r\n{number}\r\n"


@pytest.mark.parametrize(
    "text", ["-", "-.", "-e5", "-1+2", "-1-2", "-1e", "+1,A1", "-1\n=2", "=1", "-2+3+cmd|' /C'!A0"]
)
def test_a_text_that_only_resembles_a_number_gets_an_apostrophe(text):
    assert escape_formula(text) == f"'{text}"


@pytest.mark.parametrize("label", ["tax; spending", "tax;spending", "tax|spending", "tax, spending"])
@pytest.mark.parametrize("separator", ["|", ";", " / "])
def test_a_predicted_label_that_contains_a_separator_is_not_a_persons(save, label, separator):
    rows = [["a", codes, f"{label}; war", "model"] for codes in (f"{label}{separator}war", "war")]
    path = save("a.csv", format_csv([["text", "codes", "tweetcat_labels", "tweetcat_coded_by"], *rows]))
    assert read_file(path, label_column="codes", label_separator=separator).labels == [None, ["war"]]


def test_a_predicted_indicator_column_whose_name_contains_the_joiner_is_not_a_persons(save):
    rows = [["a", *indicators, "tax; war", "model"] for indicators in ("10", "01")]
    path = save("a.csv", format_csv([["text", "tax; war", "tax", "tweetcat_labels", "tweetcat_coded_by"], *rows]))
    assert read_file(path, label_column="2:3").labels == [None, ["tax"]]


def test_a_models_unchanged_prediction_is_not_a_persons_code(save):
    rows = ["a,war;tax,tax; war,model", "b,war,tax,model", "c,tax,tax,person"]
    path = save("a.csv", "\n".join(["text,codes,tweetcat_labels,tweetcat_coded_by", *rows]))
    assert read_file(path, label_column="codes").labels == [None, ["war"], ["tax"]]


@pytest.mark.parametrize(
    "content",
    [
        "Q5,category\ngreat app,Feedback\nit broke,Bug\n",
        ",Q5,category\n0,great app,Feedback\n1,it broke,Bug\n",
        "Q5\ngreat app\nContent\nit broke\n",
    ],
)
def test_a_row_that_holds_a_usual_column_name_is_not_parsed_as_the_header(save, content):
    with pytest.raises(InputError, match="--text-column one of: 'Q5'"):
        read_file(save("a.csv", content))


@pytest.mark.parametrize("delimiter", ",;|")
def test_an_answer_in_a_single_column_is_not_parsed_as_a_wider_header(save, delimiter):
    answers = ["Too dear", f"Content{delimiter} price", "Slow", "Rude"]
    assert get_texts(read_file(save("a.csv", "\n".join(["answer", *answers])))) == answers


def test_a_title_as_wide_as_the_header_needs_a_blank_row_or_a_named_column(save):
    assert get_texts(read_file(save("a.csv", "Exported,today\n\nid,text\n1,a\n"))) == ["a"]
    assert get_texts(read_file(save("a.csv", "Exported,today\nid,text\n1,a\n"), text_column="text")) == ["a"]


def test_a_title_over_a_single_column(save):
    assert get_texts(read_file(save("a.csv", "Wave 1\nanswer\na\nb\n"))) == ["a", "b"]


def test_rows_without_their_last_cells_under_a_title(save):
    assert get_texts(read_file(save("a.csv", "Wave 1\ntext,code\na\nb\nc,x\n"), text_column="text")) == ["a", "b", "c"]


def test_files_from_excel_that_were_concatenated(save):
    parts = ["\ufeff" + format_csv([HEADER, *rows], quoting=csv.QUOTE_ALL) for rows in (ROWS[:1], ROWS[1:])]
    assert_reads_rows(save("a.csv", "".join(parts)))


def test_a_note_beside_a_late_row_of_a_workbook_is_kept(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", Data=[["text", "code"], *[["a", "x"]] * 60, ["b", "y", None, "unsure"]])
    chunk = read_file(path, keep_rows=True)
    assert chunk.rows[-1] == {"text": "b", "code": "y", "column 3": None, "column 4": "unsure"}
    assert (len(chunk.posts), chunk.dead_letters) == (61, [])


def test_a_range_of_label_columns_may_be_named_from_either_end(save):
    assert read_file(save("a.csv", "text,tax,war\na,1,0\n"), label_column="war:tax").labels == [["tax"]]


def test_a_second_label_column_of_the_same_name_is_not_ignored(save):
    path = save("a.csv", "text,code,code\na,tax,war\n")
    with pytest.raises(InputError, match="2 columns named 'code'"):
        read_file(path, label_column="code")
    assert read_file(path, label_column="code*").labels == [["tax", "war"]]


def test_the_label_column_is_not_offered_as_the_text(save):
    with pytest.raises(InputError, match=r"--text-column one of: 'Q5'\.$"):
        read_file(save("a.csv", "Q5,answer\na,yes\n"), label_column="answer")


def test_a_pattern_takes_every_column_of_the_users_that_it_matches(save):
    path = save("a.csv", "text,code,code2,tweetcat_coded_by\na,tax,war,person\n")
    assert (
        read_file(path, label_column="code*").labels
        == read_file(path, label_column="*code*").labels
        == [["tax", "war"]]
    )


def test_an_emoji_that_a_workbook_escapes_as_surrogates_is_joined(tmp_path):
    book = openpyxl.Workbook()
    for text in ("text", "Nice _xD83D__xDE00_", "Cut_x000D_ _xD83D_"):
        book.active.append([text])
    book.save(tmp_path / "a.xlsx")
    assert get_texts(read_file(tmp_path / "a.xlsx")) == ["Nice 😀", "Cut\r \ufffd"]


def test_a_lone_surrogate_in_a_list_is_removed(save):
    assert read_file(save("a.csv", "text,hashtags\nhello,['golf\\ud83d']\n")).posts[0].hashtags == ("golf",)


def test_html_with_a_broken_section_is_read_as_text(save):
    assert get_texts(read_file(save("a.csv", "content\n<p>a <![b[ c</p>\n"))) == ["a <![b[ c"]
