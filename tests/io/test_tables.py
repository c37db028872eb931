import numpy as np
import openpyxl
import pytest

from enumsr import InputError

CLEAN = "T (K),RH %,lambda\n1.5,1200.25,3\n2.5,-4,0.007\n3.25,10,5\n4,11.5,6.5\n"
NAMES = ["T (K)", "RH %", "lambda"]
VALUES = [[1.5, 2.5, 3.25, 4], [1200.25, -4, 10, 11.5], [3, 0.007, 5, 6.5]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", "    "),
        CLEAN.replace(",", " "),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("-4", "−4"),
        CLEAN.replace("1200.25", '"1,200.25"'),
        CLEAN.replace("0.007", "7D-3"),
        EUROPEAN,
        EUROPEAN.replace(";", "\t"),
        EUROPEAN.replace(";", "  "),
        EUROPEAN.replace("1200", "1.200"),
        EUROPEAN.replace("1200", "1\u00a0200"),
        '# a "comment, 1, 2\n' + CLEAN.replace("\n2.5", "\n# 7,8,9\n2.5"),
        "# " + CLEAN,
        "# run 3\n# " + CLEAN.replace(",", "   "),
        "Run 12, Tuesday\n\n" + CLEAN,
        "Results,,\nOperator:,Ann,\nRun,12,\n,,\n" + CLEAN,
        "sep=;\n" + EUROPEAN,
        f"{HEADER}\nK,%,nm\n{BODY}",
        f"Inputs,,Outputs\n{CLEAN}",
        CLEAN + "Total,1217.75,14.507\n",
        CLEAN + "Average,1,2\nStdev,1,2\nn,4,4\n",
        CLEAN.replace("3.25", "Subtotal,1,2\n3.25"),
        "Operator,Smith,day shift\n" + CLEAN,
        "Range,0,10\n" + CLEAN,
        "Run,12,a\n\n" + CLEAN,
        f"# {HEADER}\nK,%,m/s\n{BODY}",
        CLEAN.replace("0.007", "0.007 # doubtful"),
        CLEAN + "Source: our lab\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    assert read(content)[:2] == (NAMES, VALUES)


@pytest.mark.parametrize("margin", [0, 5])
def test_a_workbook(read, tmp_path, margin):
    book = openpyxl.Workbook()
    for row in (["Title"], [], NAMES, *zip(*VALUES, strict=True)):
        book.active.append([None] * margin + list(row))
    book.save(tmp_path / "book.xlsx")
    assert read((tmp_path / "book.xlsx").read_bytes())[:2] == (NAMES, VALUES)


@pytest.mark.parametrize("content", [BODY, BODY.replace(",", " "), "My data\n" + BODY])
def test_columns_without_a_header_are_numbered(read, content):
    assert read(content)[:2] == (["x0", "x1", "x2"], VALUES)


def test_a_windows_header(read):
    assert read(CLEAN.replace("(K)", "(°C)").encode("cp1252"))[0][0] == "T (°C)"


def test_unusable_columns_and_rows_are_left_out_with_a_count(read):
    names, values, notices = read(
        "rownames,who,n,g,y\n1,05.01.2024,1,9.8,2\n2,06.01.2024,2,9.8,NA\n3,07.01.2024,3,9.8,6\n4,d,4,9.8,9\n5,e,,9.8,1\n"
    )
    assert (names, values) == (["n", "y"], [[1, 3, 4], [2, 6, 9]])
    for notice in (
        "1 date or time column(s): 'who'",
        "1 row index",
        "1 constant",
        "Dropped 2 row(s)",
    ):
        assert notice in notices


@pytest.mark.parametrize("header", [",a,b", '"a","b"', "Unnamed: 0,a,b"])
def test_an_unnamed_index_is_left_out(read, header):
    assert read(f"{header}\n0,5,1\n1,7,2\n2,6,4\n")[:2] == (["a", "b"], [[5, 7, 6], [1, 2, 4]])


def test_pandas_default_header_and_index(read):
    assert read(",0,1\n0,5,1\n1,7,2\n2,6,4\n")[:2] == (["0", "1"], [[5, 7, 6], [1, 2, 4]])


def test_a_current_named_id_is_data(read):
    assert read("Vg,Id\n1,3\n2,7\n3,12\n")[:2] == (["Vg", "Id"], [[1, 2, 3], [3, 7, 12]])


def test_guesses_are_told(read):
    notices = read("1,2,a\n#2,4,5\n3,6,b\n4,9,c\n")[2]
    for notice in ("no header", "1 row(s) of numbers that begin with #", "The target is 'x1'"):
        assert notice in notices


def test_only_the_chosen_columns_matter(read):
    content = "a,b,c\n1,oops,2\n2,5,3\n3,,5\n4,6,8\n"
    assert read(content, target="a", columns="c") == (["c", "a"], [[2, 3, 5, 8], [1, 2, 3, 4]], "")


@pytest.mark.parametrize(
    ("content", "roles", "message"),
    [
        (CLEAN.replace("10,", "ten,"), {}, "row 4, column 'RH %': 'ten'"),
        (CLEAN.replace("1.5,1200", "about 1.5,1200"), {}, r"row 2, column 'T \(K\)'"),
        (CLEAN.replace("6.5", "inf"), {}, "row 5, column 'lambda'"),
        (CLEAN.replace("10,", "10²,"), {}, "row 4, column 'RH %'"),
        ("x,y\n1,5%\n2,6\n3,8%\n", {}, "row 3, column 'y': '6' has no % sign"),
        ("x,y\n1,5kg\n2,6kg\n3,8kg\n", {}, "row 2, column 'y'"),
        ("x,z,y\n1,err,err\n2,3,5\n3,4,7\n4,1,2\n5,2,2\n", {}, "row 2, column"),
        ("x;y\n1;950\n2;1.900\n3;2.850\n", {}, "decimals or thousands"),
        ("x,y\nlost,5\n2,6\n3,8\n4,9\n", {}, "row 2, column 'x'"),
        ("x\ty\n1\t1,200\n2\t2,400\n3\t3,100\n", {}, "decimals or thousands"),
        (CLEAN.replace("3.25", "3,25"), {}, "row 4 has 4 cells"),
        ("a b c\n1 2 3\n4 5\n6 7 8\n9 1 2\n", {}, "row 3 has 2 cells"),
        (CLEAN, {"target": "T"}, r"no column 'T'. The columns are 'T \(K\)'"),
        (CLEAN, {"target": "lambda", "columns": "lambda"}, "two purposes"),
        (CLEAN, {"sigma": "RH %"}, "row 3, column 'RH %': an error bar must be positive"),
        (CLEAN.replace("RH %", "lambda"), {}, "2 columns are named 'lambda'"),
        ("", {}, "empty"),
        (HEADER, {}, "no row of numbers"),
        ("x,y\n1,2\n3,4\n", {}, "too few rows: 2"),
        ("y\n1\n2\n3\n", {}, "no column of varying numbers"),
        (bytes(range(256)) * 9, {}, "neither text nor"),
    ],
)
def test_bad_input_names_the_cause(read, content, roles, message):
    with pytest.raises(InputError, match=message):
        read(content, **roles)


ROWS = "".join(f"{x},{2 * x + 1}\n" for x in range(1, 7))
SITES = "site,x,y\n" + "".join(
    f"{s},{row}\n" for s, row in zip("ABCDEF", ROWS.split(), strict=True)
)


def test_a_left_out_column_sets_no_decimal_mark(read):
    assert read("x\tnote\ty\n1.011\tok\t1\n1.022\t1,2\t2\n1.033\tok\t4\n")[1][0][0] == 1.011
    content = "x\tz\ty\n1.011\t1,5\t1\n1.022\t1,2\t2\n1.033\t7,1\t4\n"
    assert read(content, columns="x")[1][0][0] == 1.011
    assert read(content)[1][0][0] == 1011


@pytest.mark.parametrize(
    ("content", "skipped"),
    [
        (SITES + "All,21,48", "row 8."),
        (SITES + "\n,21,48", "row 9."),
        (SITES + "Gesamt,21,48\nMax,6,13", "row 8, 9."),
        (SITES + "Min,1,3\nMax,6,13\n合計,21,48", "row 8, 9, 10."),
        ("x,y\n" + ROWS + "21,48", "row 8."),
        ("x,y\n" + ROWS + "Moyenne,8", "row 8."),
        (SITES.replace("D,", "Teil 1,6,15\nD,") + "Teil 2,15,33\nAlle,21,48", "row 5, 9, 10."),
    ],
)
def test_totals_are_known_by_their_values(read, content, skipped):
    _, values, notices = read(content)
    assert values == [[1, 2, 3, 4, 5, 6], [3, 5, 7, 9, 11, 13]]
    assert f"totals or statistics: {skipped}" in notices


def test_a_record_without_values_is_no_header(read):
    content = "s,x,y\nA,1,2\nB,NA,NA\nC,2,5\nD,3,7\nE,5,1\n"
    assert read(content)[:2] == (["x", "y"], [[1, 2, 3, 5], [2, 5, 7, 1]])


def test_a_rounded_mean_is_skipped(read):
    content = "who,x,y\nA,1.25,30\nB,2.5,10\nC,7.1,24\nPromedio,3.62,21.3\n"
    assert read(content)[1] == [[1.25, 2.5, 7.1], [30, 10, 24]]


@pytest.mark.parametrize(
    "content",
    [
        "name,x,y\nAnn,1,3\nBob,2,5\nEve,3,7\nJo,4,9\nMax,5,11",
        "x,y\n1,2\n2,4\n3,6",
        "grade,x,y\nPoor,1,2\nFair,2,5\nGood,7,6\nAverage,4,9",
        "s,x,y\nA,1,2\nB,2,4\nC,3,6\nD,6,12",
        "s,x,y\nA,1,3\nB,2,5\nC,6,13\nD,3,7",
        "run,a,b,y\nR1,10,1,1\nR2,10,3,3\nR3,20,1,5\nR4,20,3,7\nR5,15,2,4",
        "x,y\n-2,-8\n-1,-1\n1,1\n2,8\n-3,-27\n3,27\n0,0",
        "x,y\n1,1\n2,3\n3,4\n6,8",
        "s,x,y\nA,-2,-4\nB,-1,-2\nC,1,2\nD,2,4\nE,3,6\nF,-3,-6\nG,0,0",
        "firm,x,y\nBP,1,2\nShell,2,5\nEni,4,7\nTotal,3,4\nExxon,7,9",
        "a,b,y\n-1,-1,1\n-1,1,3\n1,-1,5\n1,1,7\n0,0,4",
    ],
)
def test_a_record_that_happens_to_equal_a_statistic_stays(read, content):
    assert len(read(content)[1][0]) == content.count("\n")


@pytest.mark.parametrize(
    ("top", "names"),
    [
        ("# Gas data, run 2\nV,T", ["V", "T"]),
        ("time,voltage\nseconds,volts", ["time", "voltage"]),
        ("dose,signal\nmg/dL,OD", ["dose", "signal"]),
        ("dose,signal\nmg/dL,Extinktion", ["dose", "signal"]),
        ("# time,voltage\n# s,V", ["time", "voltage"]),
        ("time,voltage\n# s,V", ["time", "voltage"]),
        ("x,y\nNA,NA", ["x", "y"]),
        ("Zeit,Spannung\nSekunden,Volt", ["Zeit", "Spannung"]),
        ("# 時間,電圧\n# 秒,ボルト", ["時間", "電圧"]),
        ("time,voltage\ns,V\nelapsed,probe", ["time", "voltage"]),
        ("Model,TDS\nLength,2500\nScale,2\nTIME,CH1", ["TIME", "CH1"]),
        ("x,10%", ["x", "10%"]),
        ("Operator,Smith\nt,V", ["t", "V"]),
    ],
)
@pytest.mark.parametrize("separator", ",\t ")
def test_the_header_among_comments_and_units(read, top, names, separator):
    assert read(f"{top}\n{ROWS}".replace(",", separator))[0] == names


@pytest.mark.parametrize("top", ["# Gas data, run 2", "x,y\nlow,high"])
def test_a_doubtful_header_is_told(read, top):
    assert "Took the column names from row" in read(f"{top}\n{ROWS}")[2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"x,y\n<0.5,<0.01\n{ROWS}", "row 2, column 'x': '<0.5'"),
        (f"x,y\n{ROWS}blank,3", "row 8, column 'x': 'blank'"),
        (f"x,y\n{ROWS}n.d.,8", "row 8, column 'x': 'n.d.'"),
        ("x,z,y\n1,2,n.d.\n2,1,n.d.\n3,5,<0.01\n4,7,0.3\n", "row 2, column 'y': 'n.d.'"),
        (f'x,y\n{ROWS}7,"15\n{ROWS}', "row 8 opens a quotation mark"),
        ("1," * 5001 + "1\n", "the limit is 5,000"),
    ],
    ids=lambda text: text[:20],
)
def test_what_is_no_number_names_its_row(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_too_many_lines_are_refused_unread(read, monkeypatch):
    monkeypatch.setattr("enumsr.io.tables.reading.MOST_ROWS", 5)
    with pytest.raises(InputError, match="7 lines, and the limit is 5 rows"):
        read("x,y\n" + ROWS)


def test_percentages_are_fractions(read):
    _, values, notices = read("x;y\n10%;0,7 %\n20%;1,1 %\n30%;-5 %\n")
    assert values == [[0.1, 0.2, 0.3], [0.007, 0.011, -0.05]]
    assert "50% is 0.5" in notices


def test_a_stray_byte_does_not_override_the_byte_order_mark(read):
    content = f"T (°C),y\n{ROWS}".encode("utf-8-sig") + b"# caf\xe9\n"
    assert read(content)[0] == ["T (°C)", "y"]


@pytest.mark.parametrize("separator", [",", ";", " , ", "   "])
def test_a_long_table_with_odd_rows_in_the_middle(read, separator):
    values = np.random.default_rng(0).normal(0, 100, (60_000, 3)).round(4)
    lines = ["a,b,y", *(",".join(map(repr, row)) for row in values.tolist())]
    lines[50_000:50_000] = ["", "# 1,2,3", "1,NA,3", "Subtotal,1,2", "1,−2,1D2"]
    text = "\r\n".join(lines).replace(",", separator)
    text = text.replace(".", ",") if separator == ";" else text
    assert read(text)[1] == np.insert(values, 49_999, [1, -2, 100], axis=0).T.tolist()
    with pytest.raises(InputError, match="row 50005, column 'b': 'two'"):
        read(text.replace("−2", "two"))


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("x\ty\n1\t1,234E-03\n2\t2,345E-03\n3\t3,456E-02\n", [0.001234, 0.002345, 0.03456]),
        ("x;y\n0,5;1.234E3\n1,5;2.345E3\n2,5;3.456E2\n", [1234, 2345, 345.6]),
        ("x,y\n1,\N{EN DASH}2\n2,\N{EN DASH}3\n3,4\n", [-2, -3, 4]),
        ("x,y\n1,5%\n2,6\N{FULLWIDTH PERCENT SIGN}\n3,9%\n", [0.05, 0.06, 0.09]),
        ("d;x;y\n13. 2. 2024;1;5\n14. 2. 2024;2;7\n15. 2. 2024;3;8\n", [5, 7, 8]),
    ],
)
def test_numbers_as_other_countries_write_them(read, content, values):
    assert read(content)[1][-1] == values


def test_a_percentage_that_reads_both_ways_is_refused(read):
    with pytest.raises(InputError, match="decimals or thousands"):
        read("x\ty\n1\t12,345%\n2\t13,125%\n3\t14,500%\n")


def test_too_many_columns_are_refused_unread(read):
    content = "".join(",".join([cell] * 600) + "\n" for cell in ("1", "2", "3", "4"))
    with pytest.raises(InputError, match="600 columns hold numbers, and the limit is 500"):
        read(content)
    assert read(content, columns="x0", target="x1")[0] == ["x0", "x1"]
