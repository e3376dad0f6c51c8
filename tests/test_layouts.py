"""Lists, tables of users by items, and matrices give the result of their cells."""

import gzip
import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse
from oracle import assert_reads_as, assert_same, codes, random_rows, refused, table_of, text_of
from states import append

import streamppm

pytestmark = pytest.mark.usefixtures("few_draws")

ROWS = sorted(random_rows(step=1))
CLICKS = [(user, item, 1.0) for user, item, _ in ROWS]
OF_USER = {user: {i: v for u, i, v in ROWS if u == user} for user in range(1, 31)}
PIVOT = pd.DataFrame(ROWS, columns=["user_id", "item", "v"]).pivot(
    index="user_id", columns="item", values="v"
)
DENSE = PIVOT.fillna(0).to_numpy().astype(int)
CLEAN = streamppm.estimate(table_of(ROWS), spectrum=False)


def listed(line, between=" ", entry="{i}", top=""):
    def one(u, cells):
        entries = between.join(entry.format(i=i, v=v) for i, v in cells.items())
        return line.format(u=u, n=len(cells), label=u % 2, entries=entries) + "\n"

    return top + "".join(one(*pair) for pair in OF_USER.items())


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "log.txt").write_text(text)
        return tmp_path / "log.txt"

    return save


LISTS = {
    "lightgcn": listed("{u} {entries}"),
    "trailing space, a user without items": listed("{u} {entries} ") + "99\n",
    "commas": listed("{u},{entries}", ","),
    "padded by a spreadsheet": text_of(
        [[u, *c, *[""] * 20][:21] for u, c in OF_USER.items()], None
    ),
    "tab, then commas": listed("{u}\t{entries}", ","),
    "space, then commas": listed("{u} {entries}", ","),
    "comma, then spaces": listed("{u},{entries}", top="user_id,item_ids\n"),
    "python's lists": listed('{u},"[{entries}]"', ", ", top="user,item\n"),
    "names with spaces": listed("Ann {u},{entries}", ",", "whole milk {i}"),
    "title and comment": listed("{u} {entries}", top="Training set\n# 30 users\n"),
    "colon, then commas": listed("{u}:{entries}", ","),
    "counted first": listed("{n} {entries}"),
}
PAIRS = {
    "lda-c": listed("{n} {entries}", entry="{i}:{v}"),
    "libsvm": listed("{label} {entries}", entry="{i}:{v}"),
    "svmlight": listed("+{label} qid:3 {entries} # of user {u}", entry="{i}:{v}"),
    "several labels": listed("{label},7 {entries}", entry="{i}:{v}"),
    "users first": listed("{u}\t{entries}", entry="{i}:{v}"),
    "pairs alone": listed("{entries}", entry="{i}:{v}"),
}


@pytest.mark.parametrize("name", [*LISTS, *PAIRS])
def test_lists_are_read_when_asked_and_named_when_not(name, saved, tiny_pieces):
    log = saved((LISTS | PAIRS)[name])
    assert_reads_as(log, CLICKS if name in LISTS else ROWS, layout="lists", threads=3)
    with refused("--layout lists") as refusal:
        streamppm.estimate(log)
    assert "--bad-rows" not in str(refusal.value)


BY_USER = pd.DataFrame(
    {
        "user_id": list(OF_USER),
        "items": [list(cells) for cells in OF_USER.values()],
        "ratings": [list(cells.values()) for cells in OF_USER.values()],
    }
)
CLICKS_BY_USER = BY_USER.drop(columns="ratings")
FIELDS = {
    "an index": CLICKS_BY_USER.to_csv(),
    "lengths": listed('{u},{n},"[{entries}]"', ", ", top="user,n,items\n"),
    "a remark": listed("{u},new,{entries}", top="user,status,items\n"),
    "items first": listed("{entries},{u}", top="items,user\n"),
    "tuples of text": listed('{u},"({entries},)"', ", ", "'B {i}'", "user,items\n"),
    "bars": listed("{u},{entries},FR", "|", "B{i}", "user,products,country\n"),
    "numpy's lists": CLICKS_BY_USER.assign(items=BY_USER["items"].map(np.array)).to_csv(),
    "with ratings": BY_USER.to_csv(index=False),
    "a mapping, with ratings": listed('{u},"{{{entries}}}"', ", ", "{i}: {v}", "user,items\n"),
}


@pytest.mark.parametrize("name", FIELDS)
def test_a_list_may_have_a_field_among_others(name, saved, tiny_pieces):
    rows = ROWS if "ratings" in name else CLICKS
    assert_reads_as(saved(FIELDS[name]), rows, layout="lists", threads=3)


def test_other_columns_are_never_taken_for_items(saved):
    with refused("names more than a user and items"):
        aged = listed("{u},35,{entries}", ",", top="user,age,item1,item2\n")
        streamppm.estimate(saved(aged), layout="lists")
    with refused("positions of the user and the list"):
        streamppm.estimate(log := saved(listed('FR,{u},"[{entries}]"', ", ")), layout="lists")
    assert_reads_as(log, CLICKS, layout="lists", user=2, item=3, count=True)
    with refused("cut short"):
        cut = listed('{u},"[{entries} ... 7]"', top="user,items\n")
        streamppm.estimate(saved(cut), layout="lists")


def test_first_fields_that_may_be_no_users(saved):
    with refused("--user row if each row is a basket"):
        streamppm.estimate(log := saved(listed("{entries}", ",", "tea {i}")), layout="lists")
    assert_reads_as(log, CLICKS, layout="lists", user="row")
    classes = "".join(f"{n % 40} {n % 7 + 1}:1 9:{n % 3 + 1}\n" for n in range(400))
    result = streamppm.estimate(saved(classes), layout="lists")
    assert (result.log.users, "doubtful_reading" in codes(result)) == (400, True)


def test_an_odd_first_user_is_no_header(saved):
    assert_reads_as(saved("guest" + LISTS["lightgcn"][1:]), CLICKS, layout="lists")


def test_columns_of_lists(tmp_path):
    items, values = (
        [list(c) for c in OF_USER.values()],
        [list(c.values()) for c in OF_USER.values()],
    )
    table = pa.table({"ratings": values, "user": list(OF_USER), "items": items})
    pq.write_table(table, tmp_path / "log.parquet", row_group_size=7)
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, table.to_pylist())))
    for source in (table, table.to_pandas(), *tmp_path.iterdir()):
        assert_reads_as(source, ROWS, layout="lists")
    with refused("row 1: its lists differ in length"):
        streamppm.estimate(table.set_column(0, "ratings", [values[::-1]]), layout="lists")


def test_a_bad_list_names_its_line(saved):
    for line, cause in [("3 1:1 2:1", "first number"), ("2 1:1 2", "no count"), ("1 1:x", "'x'")]:
        with refused(f"line 31: .*{cause}"):
            streamppm.estimate(log := saved(PAIRS["lda-c"] + line), layout="lists")
        assert_reads_as(log, ROWS, skipped=1, layout="lists", bad_rows="skip")


WIDE = {
    "zeros": PIVOT.fillna(0).astype(int).to_csv(),
    "empty cells": PIVOT.to_csv(),
    "NA, tabs": PIVOT.to_csv(sep="\t", na_rep="NA"),
    "decimal commas": PIVOT.fillna(0).to_csv(sep=";", decimal=","),
    "no corner": PIVOT.rename_axis(None).to_csv(),
    "as R writes it": PIVOT.to_csv(sep=" ", na_rep="NA", index_label=False),
    "an index too": PIVOT.reset_index().to_csv(),
    "no header": PIVOT.fillna(0).to_csv(header=False),
    "no ids": PIVOT.fillna(0).to_csv(index=False),
    "neither": text_of([[f"{v:.18e}" for v in row] for row in DENSE], None, " "),
    "ids as floats": PIVOT.rename(columns=float).to_csv(),
    "ids out of order": PIVOT.iloc[:, ::-1].rename_axis(None).to_csv(),
    "two levels": pd.concat({"rating": PIVOT}, axis=1).to_csv(),
    "a title": "Ratings\n\n" + PIVOT.to_csv(),
    "items as rows": PIVOT.T.rename_axis("movie_id").to_csv(),
}


@pytest.mark.parametrize("name", WIDE)
def test_wide_tables_are_read_when_asked_and_named_when_not(name, saved, tiny_pieces):
    result = assert_reads_as(log := saved(WIDE[name]), ROWS, layout="wide", threads=3)
    assert "doubtful_reading" not in codes(result)
    with refused("--layout wide"):
        streamppm.estimate(log)


@pytest.mark.parametrize("header", [True, False])
def test_a_narrow_pivot_is_not_taken_for_a_log(header, saved):
    with refused("--layout wide"):
        streamppm.estimate(saved(PIVOT.iloc[:, :4].fillna(0).to_csv(header=header)))


def test_typed_wide_tables(tmp_path):
    PIVOT.rename(columns=str).to_parquet(tmp_path / "log.parquet", row_group_size=7)
    for source in (PIVOT, tmp_path / "log.parquet", dd.from_pandas(PIVOT, npartitions=3)):
        assert_reads_as(source, ROWS, layout="wide")
        with refused("--layout wide"):
            streamppm.estimate(source)


def test_the_commoner_of_zero_and_empty_marks_an_absent_cell(saved):
    with_zero, with_gap = PIVOT.copy(), PIVOT.fillna(0)
    user, item, value = ROWS[0]
    with_zero.loc[user, item], with_gap.loc[user, item] = 0, np.nan
    for frame, cells in [(with_zero, 300), (with_gap, 299)]:
        for source in (saved(frame.to_csv()), frame, frame.to_numpy()):
            result = streamppm.estimate(source, layout="wide")
            assert (result.log.cells, "doubtful_reading" in codes(result)) == (cells, True)
            assert result.log.mean * cells == pytest.approx(DENSE.sum() - value)
    marked = saved(PIVOT.fillna(99).to_csv())
    assert_reads_as(marked, ROWS, layout="wide", where="value != 99")


def test_zeros_are_values_beside_a_commoner_mark(saved):
    shifted = [(user, item, value - 1) for user, item, value in ROWS]
    jester = (PIVOT - 1).fillna(99).set_axis(PIVOT.count(axis=1))
    for text in ((PIVOT - 1).fillna(99).to_csv(), jester.to_csv(header=False)):
        result = assert_reads_as(saved(text), shifted, layout="wide", where="value != 99")
        assert "doubtful_reading" in codes(result)


def test_margins_and_late_empty_cells_are_warned_of(state, saved):
    totals = saved(PIVOT.assign(All=PIVOT.sum(axis=1)).to_csv())
    assert "like a total" in str(streamppm.estimate(totals, layout="wide").warnings)
    streamppm.update(state, log := saved(WIDE["zeros"]), layout="wide", spectrum=False)
    append(log, "99,1" + "," * 24 + "\n")
    assert "both zeros and empty cells" in str(streamppm.update(state, log).warnings)


@pytest.mark.parametrize("corner", ["user_id", "", "who"])
def test_an_item_without_a_name_does_not_make_the_header_a_user(corner, saved):
    log = saved(PIVOT.rename_axis(corner).rename(columns={1: np.nan}).to_csv())
    named = [row for row in ROWS if row[1] != 1]
    found = streamppm.estimate(log, layout="wide").log
    assert (found.users, found.rows, found.skipped_rows) == (30, len(named), 300 - len(named))


def test_a_bad_entry_of_a_wide_table_names_its_cell(saved):
    with refused("line 32, column '2': the value 'x'"):
        streamppm.estimate(saved(WIDE["zeros"] + "99,1,x" + ",0" * 23), layout="wide")


@pytest.mark.parametrize(("layout", "text"), [("lists", PAIRS["lda-c"]), ("wide", WIDE["no ids"])])
def test_numbered_rows_go_on_in_an_update(layout, text, state, saved, tmp_path):
    log = saved(text[: len(text) // 2])
    streamppm.update(state, log, layout=layout, spectrum=False)
    append(log, text[len(text) // 2 :])
    assert_same(result := streamppm.update(state, log), CLEAN)
    assert "doubtful_reading" not in codes(result)
    (other := tmp_path / "other.txt").write_text(
        text.rpartition("\n")[0].rpartition("\n")[0] + "\n"
    )
    assert "doubtful_reading" in codes(
        streamppm.estimate([log, other], layout=layout, repeats="sum")
    )


def test_dense_arrays(tmp_path):
    np.save(tmp_path / "log.npy", DENSE)
    mapped = np.load(tmp_path / "log.npy", mmap_mode="r")
    for array in (DENSE, PIVOT.to_numpy(), np.ma.masked_equal(DENSE, 0), mapped):
        assert_same(streamppm.estimate(array, spectrum=False), CLEAN)
    assert_same(streamppm.estimate(DENSE.T, user=2, spectrum=False), CLEAN)
    with refused("layout='wide'.*layout='cells'"):
        streamppm.estimate(np.array(ROWS))
    with refused("layout='wide'.*layout='cells'"):
        streamppm.estimate(np.array([(*row, 1_700_000_000 + n, 1) for n, row in enumerate(ROWS)]))
    assert_reads_as(np.array(ROWS), ROWS, layout="cells")


def test_a_log_with_an_index_is_not_advised_a_layout(saved):
    log = saved(pd.DataFrame(random_rows()).assign(day=20240131).to_csv(header=False))
    with refused("--user") as refusal:
        streamppm.estimate(log)
    assert "--layout" not in str(refusal.value)


@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_matrix])
def test_anndata(kind, tmp_path):
    anndata = pytest.importorskip("anndata", reason="`make test-anndata` installs it")
    cells = anndata.AnnData(kind(DENSE))
    cells.obs_names = [f"cell{n}" for n in range(30)]
    cells.write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    for source in (cells, cells.X, cells[:].X, backed, backed.X):
        assert_same(streamppm.estimate(source, spectrum=False), CLEAN)
    assert set(streamppm.fit(cells, k=1, sweeps=1).user_ids) == set(cells.obs_names)


def test_duplicates_of_a_sparse_matrix_are_repeats():
    entries = ([4, 2, 5, 3, 0], ([0, 0, 1, 1, 2], [0, 0, 1, 0, 1]))
    compressed = ([4, 2, 5, 3, 0], [0, 0, 1, 0, 1], [0, 2, 4, 5, 5, 5])
    for matrix in (
        scipy.sparse.coo_array(entries, (5, 9)),
        scipy.sparse.csr_array(compressed, (5, 9)),
    ):
        with refused("repeat"):
            streamppm.estimate(matrix)
        for repeats, total in {"mean": 11, "last": 10, "sum": 14}.items():
            log = streamppm.estimate(matrix, repeats=repeats).log
            assert (log.rows, log.users, log.items, log.mean * 4) == (5, 5, 9, total)
        assert matrix.nnz == 5


GENES_BY_CELLS = scipy.sparse.coo_array(np.pad(DENSE, ((0, 4), (0, 2))).T.astype(np.uint32))
WITH_EMPTY = streamppm.estimate(table_of(ROWS), shape=(34, 27), spectrum=False)


@pytest.mark.parametrize("sides", [{"user": 2, "item": 1}, {"user": 2}, {"item": "user"}], ids=str)
def test_a_shape_follows_its_columns(sides, tmp_path):
    scipy.io.mmwrite(tmp_path / "log.mtx", GENES_BY_CELLS)
    scipy.sparse.save_npz(tmp_path / "log.npz", GENES_BY_CELLS)
    for source in (GENES_BY_CELLS, *tmp_path.iterdir()):
        assert_same(streamppm.estimate(source, **sides, spectrum=False), WITH_EMPTY)


def test_a_fresh_matrix_needs_no_last_line_end(state, tmp_path):
    scipy.io.mmwrite(log := tmp_path / "log.mtx", GENES_BY_CELLS.T)
    log.write_text(log.read_text().strip())
    assert_same(streamppm.update(state, log, spectrum=False), WITH_EMPTY)


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_npz(form, state, tmp_path, tiny_pieces):
    scipy.sparse.save_npz(
        log := tmp_path / "log.npz", GENES_BY_CELLS.T.asformat(form), form == "csr"
    )
    assert_same(streamppm.estimate(log, threads=3, spectrum=False), WITH_EMPTY)
    for _ in range(2):
        assert_same(streamppm.update(state, log, spectrum=False), WITH_EMPTY)


def test_an_npz_is_never_unpickled_or_trusted(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").mkdir, ()

    arrays = {"format": "csr", "shape": (1, 2), "data": [1], "indices": [0], "indptr": [0, 1]}
    for changed in (arrays | {"data": np.array([Trap()])}, arrays | {"indices": [7]}, {"x": DENSE}):
        np.savez(tmp_path / "log.npz", **changed)
        with refused("not a sparse matrix as scipy.sparse.save_npz"):
            streamppm.estimate(tmp_path / "log.npz")
    assert not (tmp_path / "ran").exists()


def cell_ranger(folder, prefix="", features="features", suffix=".gz"):
    folder.mkdir(parents=True, exist_ok=True)
    scipy.io.mmwrite(plain := folder / "plain.mtx", GENES_BY_CELLS)
    files = {
        "matrix.mtx": plain.read_text(),
        "barcodes.tsv": "".join(f"AAAC{n}-1\n" for n in range(34)),
        f"{features}.tsv": "".join(f"ENSG{n}\tA{n % 9}\tGene Expression\n" for n in range(27)),
    }
    plain.unlink()
    for name, text in files.items():
        with (gzip.open if suffix else open)(folder / f"{prefix}{name}{suffix}", "wt") as file:
            file.write(text)
    return folder


@pytest.mark.parametrize("names", [(), ("", "genes", ""), ("GSM1_liver_",)], ids=str)
def test_a_cell_ranger_folder_has_cells_as_users(names, state, tmp_path):
    folder = cell_ranger(tmp_path / "filtered", *names)
    for source in (folder, f"{folder}/*"):
        assert_same(streamppm.estimate(source, spectrum=False), WITH_EMPTY)
        assert_same(streamppm.update(state, source, spectrum=False), WITH_EMPTY)
    model = streamppm.fit(folder, k=1, sweeps=1)
    assert set(model.user_ids) == {f"AAAC{n}-1" for n in range(30)}


def test_cell_ranger_folders_that_cannot_be_one_log(tmp_path):
    raw, _ = cell_ranger(tmp_path / "raw", suffix=""), cell_ranger(tmp_path / "filtered")
    with refused("two Cell Ranger matrices"):
        streamppm.estimate(tmp_path)
    (raw / "barcodes.tsv").write_text("AAAC\n")
    with refused("has 1 lines.*34 columns"):
        streamppm.estimate(raw)
    (raw / "barcodes.tsv").unlink()
    with refused("lacks its barcodes.tsv"):
        streamppm.estimate(raw)
