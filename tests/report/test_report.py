"""The pages, in a real browser with no network."""

import shutil
import sys
import warnings

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from samples import long, wave

import farcast
from farcast import Ridge
from farcast.cli.main import app
from farcast.report.pictured import Pictured
from farcast.report.plot import plot_forecast

HOSTILE, KOREAN = "<img src=x onerror=alert(1)>", "서울 전력"
NAMES = [HOSTILE, "</script><script>alert(2)</script>", KOREAN]
DATA = long({name: (place + 1) * wave(700, place, noise=0.1 + place) for place, name in enumerate(NAMES)})
DATA["<b>x</b>"] = np.random.default_rng(0).random(len(DATA))
DATA["y"] += 3 * DATA["<b>x</b>"] + 9 * (DATA.ds > DATA.ds[600]) * (DATA.unique_id == HOSTILE)
TRAIN = DATA[DATA.ds < DATA.ds[512]].assign(y=DATA.y.mask(DATA.ds >= DATA.ds[500]))


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with sync_playwright() as driver:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        yield driver.chromium.launch(executable_path=path, args=quiet)


@pytest.fixture
def page(browser):
    with browser.new_context(offline=True, viewport={"width": 390, "height": 800}) as context:
        yield context.new_page()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    TRAIN.to_csv(folder / "train.csv", index=False)
    DATA.to_csv(folder / "all.csv", index=False)
    farcast.Forecaster(12, [Ridge(lookback=48), "theta"]).fit(TRAIN).save(folder / "m.farcast")
    return folder


def visit(page, path):
    """Gives a list that collects the page's errors, dialogs and requests to the network."""
    problems, local = [], ("file:", "data:", "blob:")
    page.on("console", lambda message: problems.append(message.text) if message.type == "error" else None)
    page.on("request", lambda request: None if request.url.startswith(local) else problems.append(request.url))
    for event in ("pageerror", "dialog"):
        page.on(event, problems.append)
    page.goto(path.as_uri())
    page.wait_for_selector(".chart .main-svg")
    assert page.locator(".chart").count() == page.locator(".chart.js-plotly-plot").count()
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    return problems


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (
            "forecast train.csv -H 12 -m ridge --known <b>x</b> --reject 0.3 -o o.csv --report",
            ["Why this forecast", "Strongest lags", "not to trust"],
        ),
        ("explain m.farcast -o", ["ensemble's weights", "What was read"]),
        (
            "backtest all.csv -H 6 -m theta -m seasonal-naive --reject 0.2 --no-refit --report",
            ["did best", "rejecting"],
        ),
        ("monitor m.farcast all.csv --report", ["Drift:", "PSI"]),
        ("anomalies all.csv -m seasonal-naive --report", ["Strongest first"]),
    ],
    ids=lambda value: value.split()[0] if isinstance(value, str) else "",
)
def test_each_report_works_offline_and_keeps_names_as_text(page, folder, tmp_path, monkeypatch, line, words):
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "argv", ["farcast"])
    app([*line.split(), str(tmp_path / "r.html")], standalone_mode=False)
    problems = visit(page, tmp_path / "r.html")
    text = page.text_content("main")
    assert all(word in text for word in (*words, *NAMES))
    if not line.startswith("monitor"):
        drawn = "document.querySelector('.chart').data[0].y"
        page.select_option("#picker", label=HOSTILE)
        before = page.evaluate(drawn)
        page.select_option("#picker", label=KOREAN)
        assert page.evaluate(drawn) != before
    assert page.evaluate("document.fonts.load('12px \"Report Hangul\"', '서').then(found => found.length)") == 1
    assert problems == []


def test_aosnets_section(page, tmp_path):
    farcast.Forecaster(6, farcast.AOSNet(width=16, lookback=24, max_steps=2)).fit(TRAIN).report(tmp_path / "r.html")
    problems = visit(page, tmp_path / "r.html")
    assert "Inside AOSNet" in page.text_content("main")
    assert problems == []


@pytest.mark.parametrize("values", [[3.0], [3.0] * 50, list(range(9))])
def test_odd_series_still_get_a_report(tmp_path, values):
    farcast.Forecaster(2, reject=0.2).fit(long({"a": values}), freq="h").report(tmp_path / "r.html")
    assert "The forecast covers 2 hours" in (tmp_path / "r.html").read_text("utf-8")


def test_many_series_show_the_largest_and_say_so(tmp_path):
    data = long({f"n{i}": (i + 1) * wave(40, i) for i in range(300)})
    farcast.Forecaster(2, "theta").fit(data).report(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "of 300 series: the largest" in page
    assert ">n299</option>" in page
    assert page.count("</option>") <= 60


def test_korean_names_have_their_glyphs_in_pictures(tmp_path):
    panel = farcast.read(DATA)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        plot_forecast(Pictured(panel, farcast.forecast(panel, 3, "theta")), tmp_path / "p.png")
    assert (tmp_path / "p.png").stat().st_size > 10_000


def test_new_series_do_not_take_the_place_of_the_worst_forecast(tmp_path):
    series = {f"n{i}": wave(60, i, period=7, level=100) for i in range(40)}
    for name, jump in (("bad", 10), ("worst", 20)):
        series[name] = wave(60, period=7) + jump * (np.arange(60) > 55)
    model = farcast.Forecaster(2, "theta").fit(long(series, "D"))
    series |= {f"new{i}": wave(60, i, period=7) for i in range(40)}
    model.report(tmp_path / "r.html", long(series, "D"))
    assert ">bad</option>" in (tmp_path / "r.html").read_text("utf-8")


def test_the_report_opens_on_the_total_and_leads_down(page, tmp_path):
    data = DATA.assign(zone=DATA.unique_id.map({HOSTILE: HOSTILE}).fillna("east"))[["unique_id", "zone", "ds", "y"]]
    farcast.Forecaster(6, Ridge(lookback=24), by="zone").fit(data).report(tmp_path / "r.html")
    problems, title, why = (
        visit(page, tmp_path / "r.html"),
        page.locator(".gtitle"),
        page.get_by_text("Why this forecast"),
    )
    assert title.text_content() == "Total" and not why.is_visible()
    assert page.locator("nav button").all_text_contents() == ["zone east", f"zone {HOSTILE}"]
    page.get_by_role("button", name="zone east").click()
    page.get_by_role("button", name=KOREAN).click()
    assert title.text_content() == KOREAN and why.is_visible()
    assert page.locator("nav button").all_text_contents() == ["zone east"] and not problems


def test_series_to_check_come_by_the_units_at_stake():
    data = long({"a": wave(5), "b": 100 * wave(5), "c": 10 * wave(5), "d": 1000 * wave(200)}, aligned="end")
    assert farcast.Forecaster(3, "theta").fit(data).explain().summary[2].endswith("b, c, a.")
