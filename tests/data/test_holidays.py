import holidays
import numpy as np
import pandas as pd
import pytest
from samples import single

import farcast
from farcast import FarcastError

YEAR = single(pd.date_range("2023-01-01", "2023-12-31"))


def marked(regions, table=YEAR):
    panel = farcast.read(table, holidays=regions)
    return set(table.date[panel.known_covariates[:, -1] > 0].dt.date), " ".join(panel.notes)


@pytest.mark.parametrize("regions", [["kr", "JP"], "KR,JP", "KR, jp"])
def test_several_countries(regions):
    assert marked(regions)[0] == {*holidays.KR(years=2023), *holidays.JP(years=2023)}


@pytest.mark.parametrize(
    ("region", "part"), [("DE-Augsburg", "Augsburg"), ("de-AUGSBURG", "Augsburg"), ("de-by", "BY")]
)
def test_a_subdivision_in_any_case(region, part):
    assert marked(region) == (set(holidays.DE(subdiv=part, years=2023)), "")


@pytest.mark.parametrize("regions", ["XX", "DE-Atlantis", "DE,XX"])
def test_an_unknown_region_is_refused(regions):
    with pytest.raises(FarcastError, match="No holidays are known"):
        marked(regions)


def test_a_bare_code_that_lacks_its_regions_days_is_named():
    assert "GB has only the nationwide holidays" in marked("GB")[1]
    assert "such as CH-" in marked("CH")[1]
    assert marked("KR")[1] == marked("GB-SCT")[1] == ""


def test_years_that_are_not_covered_are_named():
    first = holidays.DE().start_year
    early = single(pd.date_range(f"{first - 1}-01-01", periods=500))
    assert f"the holidays of DE-BY are not known, or only some of them, for {first - 1}" in marked("DE-BY", early)[1]
    late = single(pd.date_range(end=f"{holidays.KR().end_year}-12-31", periods=60))
    model = farcast.Forecaster(3, "seasonal-naive").fit(late, holidays="KR")
    model.predict()
    assert f"for {holidays.KR().end_year + 1}" in " ".join(model.notes)


def trading_days(first, last):
    days = pd.bdate_range(first, last)
    return days[[day not in holidays.NYSE(years=range(2021, 2026)) for day in days]]


def test_trading_day_forecasts_skip_the_holidays_that_the_history_skips(tmp_path):
    days = trading_days("2022-01-01", "2024-12-31")  # the exchange is open on Veterans Day, and shut on Thanksgiving
    table = single(days, 10.0 + days.day_of_week).assign(x=np.arange(len(days)) % 3)
    past, ahead = table[table.date < "2024-11-08"], table[table.date >= "2024-11-08"][:35]
    farcast.Forecaster(35, "seasonal-naive").fit(past, holidays="US", known="x").save(tmp_path / "m")
    model = farcast.load(tmp_path / "m")
    out = model.predict(future=ahead.drop(columns="value"))
    assert (model.horizon, out.date.tolist()) == (35, ahead.date.tolist())
    assert out.forecast.tolist() == ahead.value.tolist()
    result = farcast.backtest(past.drop(columns="x"), 5, "seasonal-naive", windows=2, holidays="US")
    assert len(result.forecasts) == 10


def test_a_history_that_works_on_holidays_is_forecast_on_them():
    out = farcast.forecast(single(pd.bdate_range("2023-01-01", "2024-12-20")), 5, "seasonal-naive", holidays="US")
    assert pd.Timestamp("2024-12-25") in set(out.date)
