import csv
import io
import json
import random
import re
import time
import tracemalloc
import zipfile
from datetime import date

import openpyxl
import pytest
import xlwt

from evalake.datasets import DatasetSpec, load_cases, read_rows
from evalake.errors import InputError

CLEAN = 'id,input,expected\nr1,"Where, please?",02134\nr2,Thanks,1.50\n'
FIELDS = [
    {"id": "r1", "input": "Where, please?", "expected": "02134"},
    {"id": "r2", "input": "Thanks", "expected": "1.50"},
]
SEMICOLONS = "id;input;expected\nr1;Where, please?;02134\nr2;Thanks;1.50\n"


def fields(cases):
    return [case.fields for case in cases]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("id,input,expected", " ID ,Input,EXPECTED "),
        SEMICOLONS,
        SEMICOLONS.replace(";", "\t"),
        "sep=;\n" + SEMICOLONS,
        "Support cases, March\n\n" + SEMICOLONS,
        "Support cases,,\nExported:,2026-03-01,\n,,\n" + CLEAN + ",,\n\n",
        CLEAN.replace("\n", ",,\n"),
        'id, input, expected\nr1, "Where, please?", 02134\nr2, Thanks, 1.50',
        f"```csv\n{CLEAN}```\n",
        CLEAN.replace("r2", "id,input,expected\nr2"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_cases(load, content):
    clean, saved = load("clean.csv", CLEAN), load("saved.CSV", content)

    assert fields(saved) == FIELDS
    assert [case.content_hash for case in saved] == [case.content_hash for case in clean]


def test_a_title_is_found_above_columns_with_unusual_names(load):
    (case,) = load("a.csv", "Moods\nSentence;Mood\nFine, thanks;good\n")

    assert (case.fields["Sentence"], case.place) == ("Fine, thanks", "a.csv, line 3")


def test_one_column_may_hold_commas(load):
    cases = load("a.csv", "sentence\nHello, world\nBye\n")

    assert [case.fields["sentence"] for case in cases] == ["Hello, world", "Bye"]


def test_cell_text_is_never_retyped(load):
    cells = ["02134", "NA", "1.50", "true", "[1, 2]", " x ", "Dear {{name}} and {#42", ""]
    text = "input,expected\n" + "".join(f'q,"{cell}"\n' for cell in cells)

    assert [case.get("expected") for case in load("a.csv", text)] == [*cells[:-1], None]


def test_a_cell_may_hold_a_whole_document(load):
    (case,) = load("a.csv", f'input,output\nq,"{"line, x" * 200_000}"\n')

    assert len(case.fields["output"]) == 1_400_000


def test_a_tsv_without_quoting_keeps_its_quotes(load):
    (case,) = load("a.tsv", 'input\texpected\n"Hi" she said\t27" screen\n')

    assert (case.fields["input"], case.fields["expected"]) == ('"Hi" she said', '27" screen')


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,input\nr1,Hello, world\n", "line 2: 3 cells, but the header names only 2"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2: 3 cells"),
        ('id,input\nr1,"two\nlines"\nr2,"open\nr3,x\n', "line 4: a quote opens a cell"),
        ('id,input\nr1,"Hi" she said\n', "line 2: text follows a closing quote"),
        ("input,Input \na,b\n", 'columns 1 and 2 are both named "Input"'),
        ("input\ncafé\n".encode("cp1252"), "not UTF-8"),
        ("id,input\n", "has no cases"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_place_and_cause(load, content, message):
    with pytest.raises(InputError, match=message):
        load("a.csv", content)


def test_csv_streams(tmp_path):
    (tmp_path / "a.csv").write_text("id,input\n" + "a,b\n" * 5_000 + 'c,"never closed')

    assert next(read_rows(DatasetSpec(path="a.csv"), tmp_path)).place == "a.csv, line 2"


@pytest.mark.parametrize("separator", ",;\t")
def test_whatever_a_csv_writer_wrote_is_read_back(load, separator):
    rng = random.Random(7)
    for _ in range(100):
        rows = [
            [f"r{i}", *("".join(rng.choices('ab ,;\t|"\n\ré', k=rng.randrange(9))) for _ in "xy")]
            for i in range(rng.randint(1, 5))
        ]
        text = io.StringIO()
        csv.writer(text, delimiter=separator).writerows([["id", "x", "y"], *rows])

        assert [list(each.values()) for each in fields(load("a.csv", text.getvalue()))] == rows


def test_markdown_tables_with_the_same_columns_are_one_dataset(load):
    text = (
        "# Cases\n\n```\n| id | input |\n|--|--|\n| no | example |\n```\n\n"
        "| id | input |\n|:--|--:|\n| a | S \\| M |\n\n| b | 007 |\n\n## More\n\n"
        "ID | Input\n--- | ---\nc | x\n\n| Key | Meaning |\n|-|-|\n| S | small |\n"
    )

    assert [(c.id, c.fields["input"]) for c in load("a.md", text)] == [
        ("a", "S | M"),
        ("b", "007"),
        ("c", "x"),
    ]


def workbook(path, merge=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    if merge:
        sheet.merge_cells(merge)
    book.save(path)


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (2134, "00000", "02134"),
        (1.5, "0.00", "1.50"),
        (-2, "00.0", "-02.0"),
        (1.2345, "0.00", "1.2345"),
        ("7", "0.00", "7"),
        (0.15, "0%", "15%"),
        (0.1, "0.0%", "10.0%"),
        (0.155, "0%", "15.5%"),
        (5, '0"%"', "5%"),
        (21340001, r"00000\-0000", "02134-0001"),
        (5550100, "000-0000", "555-0100"),
        (7, '"ORD-"000', "ORD-007"),
        (1234567.5, '"$"#,##0.00', "$1,234,567.50"),
        (12, r"#,##0.00\ [$€-407]", "12.00 €"),
        (-5, "#,##0.00_);[Red](#,##0.00)", "(5.00)"),
        (-5, "0.0;[Red]0.0", "-5.0"),
        (1500000, '0.0,,"M"', "1500000"),
        (0.5, "# ?/?", "0.5"),
        (1500, "0.00E+00", "1500"),
    ],
)
def test_a_number_is_read_as_its_cell_shows_it(load, tmp_path, value, number_format, text):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet["B3"], sheet["C3"], sheet["B5"], sheet["C5"] = "input", "expected", 12, value
    sheet["C5"].number_format = number_format
    book.save(tmp_path / "a.xlsx")

    (case,) = load("a.xlsx")

    assert (case.fields["input"], case.fields["expected"]) == ("12", text)


def test_a_named_sheet_gives_the_same_cases_as_its_csv(load, tmp_path):
    rows = list(csv.reader(io.StringIO(CLEAN)))
    workbook(tmp_path / "a.xlsx", Orders=[["input"], ["x"]], Returns=[["Our cases"], [], *rows])

    cases = load("a.xlsx", sheet="Returns")

    assert fields(cases) == FIELDS
    assert cases[0].place == 'a.xlsx, sheet "Returns", row 4'
    with pytest.raises(InputError, match='Did you mean "Returns"'):
        load("a.xlsx", sheet="Retruns")
    with pytest.raises(InputError, match=r"several sheets .*Orders, Returns"):
        load("a.xlsx")


def test_typed_cells_read_as_the_sheet_shows_them(load, tmp_path):
    values = [12, 0.1 + 0.2, 0.00001, 123456789012, True, date(2026, 3, 1)]
    rows = [["input", "tags"], [values[0], "safety"], *([value] for value in values[1:])]
    workbook(tmp_path / "a.xlsx", merge="B2:B3", Notes=[["Read me first"]], Cases=rows)

    cases = load("a.xlsx")

    shown = ["12", "0.3", "0.00001", "123456789012", "TRUE", "2026-03-01"]
    assert [case.fields["input"] for case in cases] == shown
    assert [case.tags for case in cases[:3]] == [("safety",), ("safety",), ()]


def test_csv_spectrum_loads_exactly(shared_data):
    files = sorted((shared_data / "csv-spectrum").glob("*.csv"))

    assert len(files) == 6
    for path in files:
        rows = read_rows(DatasetSpec(path=path.name), path.parent)
        assert [row.fields for row in rows] == json.loads(path.with_suffix(".json").read_bytes())


def test_truthfulqa_loads_exactly(shared_data):
    path = shared_data / "truthfulqa" / "TruthfulQA.csv"
    with path.open(encoding="utf-8-sig", newline="") as file:
        expected = list(csv.DictReader(file))

    cases = load_cases(DatasetSpec(path=path.name), path.parent, input_names=["question"])

    assert fields(cases) == [row | {"id": c.id} for row, c in zip(expected, cases, strict=True)]
    assert (len(cases), len({case.fields["Category"] for case in cases})) == (409, 38)


PRICED = 'input,expected,price\nTea?,yes,"1,200.50"\nCake?,no,3\n'


@pytest.mark.parametrize(
    "table",
    [
        PRICED + "Total,,1203.5\n",
        PRICED + ',Grand Total:,"$1,203.50"\n\n',
        PRICED + "TOTAL,2,\n",
        PRICED + "Subtotal,,1203.50\nTotal,,1203.50\n",
        PRICED.replace("\n", "\n,,USD\n", 1),
        "input;expected;price\nTea?;yes;1.200,50\nCake?;no;3\nSum;;1.203,50\n",
    ],
)
def test_totals_and_units_are_no_cases(load, table):
    assert [case.fields["input"] for case in load("a.csv", table)] == ["Tea?", "Cake?"]


@pytest.mark.parametrize("row", ["Total,,99", "Total,,", "Average,,601.75"])
def test_totals_that_do_not_add_up_are_named(load, row):
    with pytest.raises(InputError, match=r'line 4: .* row of totals.* fill in its "expected"'):
        load("a.csv", PRICED + row)


@pytest.mark.parametrize("row", ["Total,42,7", "Sum,a noun,1203.5", "Total recall?,,1203.5"])
def test_a_case_may_be_named_total(load, row):
    assert len(load("a.csv", PRICED + row)) == 3


def test_no_number_format_loses_a_digit_or_a_sign(load, tmp_path):
    chance = random.Random(5)
    parts = ["0", "0", "00", "#", "#,##0", ".", ".0", ",", "-", " ", ";", '"k"', "\\x", "_)", "?"]
    book, numbers = openpyxl.Workbook(), []
    book.active.append(["input"])
    for row in range(2, 500):
        numbers.append(chance.choice([1, -1]) * chance.choice([7, 1234567, 1.25, 9876.54321]))
        cell = book.active.cell(row, 1, numbers[-1])
        cell.number_format = "".join(chance.choices(parts, k=chance.randint(1, 5)))
    book.save(tmp_path / "a.xlsx")

    for number, case in zip(numbers, load("a.xlsx"), strict=True):
        shown = case.fields["input"]
        assert float(re.sub(r"[^\d.]", "", shown)) == abs(number)
        assert number > 0 or "-" in shown


def test_among_many_cases_named_sum_none_is_taken_for_a_total(load):
    assert len(load("a.csv", "input,expected\n" + "sum,3\n" * 30 + "sum,90")) == 31


def test_a_row_of_groups_as_wide_as_the_header_is_a_title(load):
    (case,) = load("a.csv", "Asked,Wanted\ninput,expected\nHi,Hello\n")

    assert (case.get("input"), case.get("expected")) == ("Hi", "Hello")


def test_a_stray_far_cell_costs_no_grid_of_empty_cells(load, tmp_path):
    book = openpyxl.Workbook()
    book.active["B2"], book.active["B3"], book.active["ALL2000"] = "input", "Hi", " "
    book.save(tmp_path / "a.xlsx")
    load("a.xlsx")  # so that imports are not measured

    tracemalloc.start()
    [case] = load("a.xlsx")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert (case.fields["input"], case.place) == ("Hi", 'a.xlsx, sheet "Sheet", row 3')
    assert peak < 4_000_000


def test_a_sheet_past_the_limit_of_cells_is_refused(load, tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "input", " "
    book.save(tmp_path / "a.xlsx")

    with pytest.raises(InputError, match=r"a\.xlsx: .*max 100000000"):
        load("a.xlsx")


def write_ods(path, *rows, repeats=None):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    body = "".join(
        f'<table:table-row table:number-rows-repeated="{(repeats or {}).get(number, 1)}">'
        f"{''.join(row)}</table:table-row>"
        for number, row in enumerate(rows)
    )
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        table = f'<table:table table:name="Cases">{body}</table:table>'
        book.writestr("content.xml", f"<office:document {spaces}>{table}</office:document>")


def ods_cell(text, kind="string", value=None, more=""):
    more += "" if value is None else f' office:value="{value}"'
    start = f'<table:table-cell office:value-type="{kind}" {more}>'
    return f"{start}<text:p>{text}</text:p></table:table-cell>"


@pytest.mark.parametrize(
    ("shown", "kind", "value", "read"),
    [
        ("02134", "float", 2134, "02134"),
        ("15%", "percentage", 0.15, "15%"),
        ("-$1,200.00", "currency", -1200, "-$1,200.00"),
        ("1.23", "float", 1.234, "1.234"),
        ("1,50", "float", 1.5, "1.5"),
        ("0,00 €", "currency", 0, "0"),
        ("1.0", "float", 1.0, "1"),
        ("1.0", "float", 1, "1.0"),
        ("TRUE", "float", 1, "TRUE"),
        ("7", "float", -7, "-7"),
        ("5.00E+00", "float", 5, "5"),
        ("5.00 EUR", "currency", 5, "5.00 EUR"),
    ],
)
def test_an_ods_number_is_read_as_shown_also_where_merged(load, tmp_path, shown, kind, value, read):
    write_ods(
        tmp_path / "a.ods",
        map(ods_cell, ["input", "expected"]),
        [ods_cell("a"), ods_cell(shown, kind, value, 'table:number-rows-spanned="2"')],
        [ods_cell("b"), "<table:covered-table-cell/>"],
    )

    assert [case.get("expected") for case in load("a.ods")] == [read, read]


def test_an_xls_number_is_read_as_shown_also_where_merged(load, tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Cases")
    for row, text in enumerate(["input", "a", "b"], 1):
        sheet.write(row, 1, text)
    sheet.write(1, 2, "expected")
    sheet.write_merge(2, 3, 2, 2, 2134, xlwt.easyxf(num_format_str="00000"))
    book.save(tmp_path / "a.xls")

    assert [case.get("expected") for case in load("a.xls")] == ["02134", "02134"]


def test_an_ods_sheet_gives_the_same_cases_as_its_csv(load, tmp_path):
    write_ods(tmp_path / "a.ods", *(map(ods_cell, row) for row in csv.reader(io.StringIO(CLEAN))))

    assert fields(load("a.ods")) == FIELDS


def test_a_workbook_without_a_sheet_is_refused(load, tmp_path):
    book = openpyxl.Workbook()
    book.save(tmp_path / "a.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "a.xlsx") as whole,
        zipfile.ZipFile(tmp_path / "b.xlsx", "w") as damaged,
    ):
        for name in whole.namelist():
            damaged.writestr(name, re.sub(rb"<sheet [^>]*>", b"", whole.read(name)))

    with pytest.raises(InputError, match=r"b\.xlsx has no sheets"):
        load("b.xlsx")


def test_a_workbook_with_a_damaged_list_of_parts_is_refused(load, tmp_path):
    write_ods(tmp_path / "a.ods", [ods_cell("input")])
    content = bytearray((tmp_path / "a.ods").read_bytes())
    content[content.index(b"PK\1\2") + 6] = 255  # the version of zip that a part needs

    with pytest.raises(InputError, match=r"a\.ods: cannot read the workbook"):
        load("a.ods", content)


def test_overlapping_merges_fill_each_cell_once(load, tmp_path):
    merged = ods_cell("007", "float", 7, 'table:number-rows-spanned="1000000"')
    rows = ([ods_cell(f"q{n}"), merged] for n in range(20_000))
    write_ods(tmp_path / "a.ods", map(ods_cell, ["input", "expected"]), *rows)
    started = time.process_time()

    assert [case.get("expected") for case in load("a.ods")] == ["007"] * 20_000
    assert time.process_time() - started < 15  # filling every range takes the square's time


def test_an_xls_file_that_makes_its_reader_panic_is_refused(load):
    book, file = xlwt.Workbook(), io.BytesIO()
    book.add_sheet("Cases").write_merge(0, 1, 0, 0, "input")
    book.save(file)
    merges = b"\xe5\x00\x0a\x00"  # the record's type and size, before its count of ranges

    with pytest.raises(InputError, match=r"a\.xls: cannot read the workbook"):
        load("a.xls", file.getvalue().replace(merges + b"\x01", merges + b"\xff"))


def test_a_repeated_ods_cell_is_shown_in_each_place(load, tmp_path):
    number = ods_cell("007", "float", 7, 'table:number-columns-repeated="2"')
    rest = '<table:table-cell table:number-columns-repeated="1000000000"/>'
    header = map(ods_cell, ["input", "a", "b", "c"])
    row = [ods_cell("Hi"), number, ods_cell("1.50", "float", 1.5), rest]
    write_ods(tmp_path / "a.ods", header, row, repeats={1: 3})

    assert [[*map(case.get, "abc")] for case in load("a.ods")] == [["007", "007", "1.50"]] * 3
