"""`model.plot`, and the short views."""

import numpy as np
import pytest
from samples import long, wave

import farcast
from farcast import FarcastError
from farcast.report.charts import figure, line, log_heatmap, says_something

NAME = "<b>x</b>"
DATA = long({NAME: wave(140, period=7), "large": wave(140, 1, 7, level=50), "ended": wave(90, 2, 7, level=900)}, "D")


@pytest.fixture(scope="module")
def model():
    return farcast.Forecaster(14, "theta").fit(DATA)


def titles(picture):
    return [axes.get_title("left") for axes in picture.axes]


def test_the_largest_running_series_are_drawn_unless_others_are_named(model):
    picture = model.plot()
    assert titles(picture) == ["large", NAME] and picture._repr_png_().startswith(b"\x89PNG")
    np.testing.assert_allclose(picture.axes[0].lines[1].get_ydata(), model.predict().forecast[-14:])
    assert titles(model.plot(series="ended")) == ["ended"]
    assert len(model.plot(paths=7).axes[0].lines) == 8
    with pytest.raises(FarcastError, match="no series 'small'"):
        model.plot(series=["small"])


def test_a_total_comes_first_with_its_history_by_span():
    picture = farcast.Forecaster(14, "theta", by="total").fit(DATA).plot(total_over="week")
    weeks = DATA.resample("W", on="ds").y.sum()
    history = picture.axes[0].lines[0].get_ydata()
    assert titles(picture)[0] == "Total" and len(history) >= 12
    np.testing.assert_allclose(history, weeks[-len(history) :])


def test_a_chart_must_say_something():
    empty = [[line([1, 2], [1, 5], "")], [line(range(9), [3] * 9, "")], [log_heatmap([1], [1], np.ones((1, 1)))], []]
    assert not any(says_something(figure(traces)) for traces in empty)
    assert says_something(figure([line(range(3), [3, 3, 3], ""), line(None, [1, 2, 3], "")]))


def test_views_are_short_and_keep_text_as_text(model):
    result = farcast.backtest(DATA, 7, ["theta", "naive"], windows=2)
    watched = farcast.Forecaster(7, "theta").fit(DATA[DATA.ds < "2024-04-15"]).monitor(DATA)
    for shown, words in ((model, "80% interval held"), (result, "coverage_80"), (watched, "bias")):
        text, page = repr(shown), shown._repr_html_()
        assert words in text and words in page and len(text.splitlines()) < 20 and NAME not in page
    assert "&lt;b&gt;x" in watched._repr_html_()
    assert repr(farcast.Forecaster(7)) == "<Forecaster: auto, horizon 7, not fitted>"
