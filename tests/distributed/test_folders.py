"""A folder that is read in shards gives the Panel that its rows give when read whole."""

import numpy as np
import pandas as pd
import polars
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import SHOP, hourly, long, wave

import farcast
from farcast import FarcastError
from farcast.data.summary import facts
from farcast.distributed.reading import opened
from farcast.notes import Tally, merged


def assert_reads_alike(path, table, **reading):
    whole = farcast.read(table, **reading)
    with opened(path, None, None, None, reading) as shards:
        assert len(shards.shards) > 1 and not shards.in_memory
        found = shards.whole()
        assert facts(shards) | {"repairs": None} == facts(whole) | {"repairs": None}
    for name in ("values", "observed", "offsets", "starts", "known", "past", "static", "keys"):
        np.testing.assert_array_equal(getattr(found, name), getattr(whole, name), name)
    assert (found.axis, found.seasons, found.spec) == (whole.axis, whole.seasons, whole.spec)
    return found.notes, whole.notes


@given(values=st.integers(300, 2500), files=st.integers(1, 6), seed=st.integers(0, 99))
def test_any_split_into_files_and_shards(shop, shrink, folder, tmp_path, values, files, seed):
    shrink(values)
    path = folder(shop, files, f"{len(list(tmp_path.iterdir()))}", seed)
    assert_reads_alike(path, shop, **SHOP)


def transactions():
    """Some items stop selling early, and the last day is cut short."""
    rng = np.random.default_rng(0)
    time = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.uniform(0, 40.3, 6000), "D").round("s")
    table = pd.DataFrame({"sku": rng.integers(1, 30, 6000), "time": time, "units": rng.integers(1, 5, 6000)})
    return table[(table["sku"] < 15) | (table["time"] < "2024-01-25")]


CASES = {
    "transactions": (transactions(), {"id": "sku", "freq": "D", "aggregate": "sum"}),
    "seasons in the values": (long({i: wave(150, i, period=11) for i in range(30)}, None), {}),
    "an empty series": (long({i: wave(900) * (np.nan if i == 2 else 1) for i in range(5)}), {}),
    "zoned": (hourly(8).assign(ds=lambda t: (t["ds"] + pd.Timedelta("80D")).dt.tz_localize("UTC").dt.tz_convert("CET")), {}),
    "day first": (long({i: wave(200) for i in range(12)}, "D").assign(ds=lambda t: t["ds"].dt.strftime("%d/%m/%Y")), {}),
    "several targets": (hourly(6).assign(z=lambda t: -t["y"]), {"target": ["y", "z"]}),
    "a rare category": (hourly(8).assign(kind=lambda t: np.where(t.index == 777, "fair", "plain")), {"known": "kind"}),
    "two ids": (hourly(12).assign(store=lambda t: t.index // 1200, sku=lambda t: t.index // 400 % 3).drop(columns="unique_id"), {"id": ["store", "sku"]}),
    "repeated rows": (pd.concat([hourly(8), hourly(8)[::100]]), {}),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_what_only_the_whole_table_shows(case, shrink, folder, monkeypatch):
    shrink(600)
    monkeypatch.setattr("farcast.distributed.shuffle.VALUES", 200)  # so that ranges are split again
    monkeypatch.setattr("farcast.distributed.probe.ROWS", 1000)
    table, reading = CASES[case]
    found, expected = assert_reads_alike(folder(table), table, **reading)
    assert sorted(found) == sorted(expected)


def test_partition_folders_and_files_of_unlike_types(shrink, tmp_path):
    shrink(300)
    table = long({store: wave(400, store).round() + store / 4 for store in (0, 9, 10)}).rename(
        columns={"unique_id": "store"}
    )
    for store, rows in table.groupby("store"):
        (tmp_path / f"store={store}").mkdir()
        rows[["ds", "y"]].astype({"y": float if store else int}).to_parquet(tmp_path / f"store={store}/part.parquet")
    assert_reads_alike(tmp_path, table)


def test_a_wide_folder_is_read_whole(shrink, folder):
    shrink(100)
    table = hourly(3).pivot(index="ds", columns="unique_id", values="y").reset_index()
    with opened(folder(table), None, None, None, {}) as shards:
        np.testing.assert_array_equal(shards.whole().values, farcast.read(table).values)


def test_bad_folders_are_explained_and_leave_no_scratch(shrink, folder, tmp_path):
    shrink(300)
    table = hourly(4)
    table.loc[1234, "y"] = 1e200
    path = folder(table, 1)
    row = pd.read_parquet(path)["y"].idxmax()
    (scratch := tmp_path / "scratch").mkdir()
    with pytest.raises(FarcastError, match=f"in row {row},"):
        farcast.forecast(path, 3, scratch=scratch)
    assert not list(scratch.iterdir())
    with pytest.raises(FarcastError, match="holds no Parquet file"):
        farcast.forecast(scratch, 3)
    with pytest.raises(FarcastError, match="scratch folder"):
        farcast.forecast(path, 3, scratch=tmp_path / "absent")
    (path / "cut.parquet").write_bytes((path / "0.parquet").read_bytes()[:999])
    with pytest.raises(FarcastError, match=r"cut\.parquet"):
        farcast.forecast(path, 3)


def test_tallies_add_up():
    one, other = Tally("{count} odd: {names}", 4, names="abcd"), Tally("{count} odd: {names}", 3, names="efg")
    assert merged([one, "plain", other, "plain"]) == ["7 series odd: a, b, c, d, e and 2 more", "plain"]


def test_an_id_column_that_the_heads_of_files_hide_is_found(shrink, tmp_path, monkeypatch):
    shrink(1000)
    monkeypatch.setattr("farcast.distributed.probe.ROWS", 700)
    index = pd.MultiIndex.from_product([pd.date_range("2024-01-01", periods=35), ["north", "south"], range(50)])
    table = pd.DataFrame({"sales": wave(3500)}, index).rename_axis(["date", "store", "item"]).reset_index()
    for day, rows in table.groupby("date"):
        rows.to_parquet(tmp_path / f"{day.date()}.parquet")
    assert_reads_alike(tmp_path, table, freq="W", aggregate="sum")


def test_faults_are_weighed_against_the_whole_table_and_not_a_shard(shrink, folder):
    shrink(200)
    table = long({i: wave(200, i).round() for i in range(10)}, "D")
    few = pd.concat([table, table[:30].assign(y=1.0)]).drop(range(201, 330, 2))  # repeats in one, gaps in the next
    assert_reads_alike(folder(few), few)
    many = pd.concat([table, table[::30].assign(y=1.0)])
    with (
        pytest.raises(FarcastError, match="67 times appear more than once"),
        opened(folder(many, name="many"), None, None, None, {}),
    ):
        pass


def test_folders_as_other_tools_write_them(shrink, tmp_path):
    shrink(300)
    table = long({name: wave(400, int(name)).round() for name in ("007", "7", "12")}, "D")
    polars.from_pandas(table).cast({"ds": polars.Date}).write_parquet(tmp_path / "polars", partition_by="unique_id")
    table.set_index("ds").to_parquet(tmp_path / "pandas", partition_cols="unique_id")
    (tmp_path / "mixed").mkdir()
    (tmp_path / "mixed/_SUCCESS").touch()
    table[:400].astype({"y": "Int64", "unique_id": "category"}).to_parquet(tmp_path / "mixed/a.parquet")
    table[400:][::-1].to_parquet(tmp_path / "mixed/b.parquet", index=True)
    for name in ("polars", "pandas", "mixed"):
        assert_reads_alike(tmp_path / name, table)
        pd.testing.assert_frame_equal(*(farcast.forecast(one, 2, "theta") for one in (tmp_path / name, table)))
