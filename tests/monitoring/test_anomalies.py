import numpy as np
import pandas as pd
import pytest
from samples import hourly, long, wave

import farcast
from farcast import FarcastError, Ridge

RIDGE = Ridge(lookback=96)


def test_anomalies_finds_spikes_and_slow_departures_from_the_past_alone():
    y = wave(3000)
    y[1000] += 5
    y[2000:2060] += np.minimum(np.arange(60) / 6, 4)
    data = long({"a": y})
    found = farcast.anomalies(data, model=RIDGE, rate=1e-4)
    assert found.events.peak[0] == data.ds[1000]
    assert data.ds[2000] < found.events.start[1] < data.ds[2030]
    assert len(found.events) == 2
    early = farcast.anomalies(data.assign(y=data.y.mask(data.index > 1500, 0)), model=RIDGE, rate=1e-4).points
    pd.testing.assert_frame_equal(early[early.ds <= data.ds[1500]], found.points[found.points.ds <= data.ds[1500]])


@pytest.mark.parametrize("model", [RIDGE, farcast.TCN(width=8, max_steps=40, batch_size=48)], ids=["ridge", "tcn"])
@pytest.mark.parametrize("fault", ["vibration", "noise"])
def test_a_fault_that_lasts_is_slow_though_its_errors_take_both_sides(model, fault):
    step, y = np.arange(1500), wave(1500)
    added = 1.5 * np.sin(2 * np.pi * step / 7) if fault == "vibration" else np.random.default_rng(1).normal(size=1500)
    data = long({"a": y + 5 * (step == 1100) + added * (step >= 1300)})
    events = farcast.Forecaster(24, model).fit(data[:1000]).anomalies(data, rate=1e-4).events
    assert events.anomaly[0] == "spike" and set(events.anomaly[1:]) == {"slow"}
    assert events.peak[0] == data.ds[1100] and data.ds[1300] <= events.start[1] < data.ds[1324]
    assert events.points[1:].sum() > 48


def test_one_wild_reading_is_one_spike_however_long_it_stays_in_the_window():
    y = wave(1500)
    y[1200] = 9999
    events = farcast.Forecaster(24, RIDGE).fit(long({"a": y[:1000]})).anomalies(long({"a": y})).events
    assert events.anomaly.tolist() == ["spike"]


def test_errors_that_grow_with_the_level_are_no_fault():
    noise = np.random.default_rng(0).normal(size=(10, 240))
    data = long(dict(enumerate(100 * 1.015 ** np.arange(240) * (1 + 0.05 * noise))), "MS")
    assert farcast.anomalies(data).points.anomaly.mean() < 0.015


def test_a_few_sales_close_together_are_no_fault():
    rng = np.random.default_rng(0)
    data = long(dict(enumerate((rng.random((10, 800)) < 0.1) * rng.integers(1, 30, (10, 800)))), "D")
    assert farcast.anomalies(data).points.anomaly.mean() < 0.0015


def test_clean_data_keeps_to_the_false_alarm_rate():
    data = hourly(5, 5000)
    model = farcast.Forecaster(6, RIDGE).fit(data[data.ds < data.ds[1000]])
    for rate in (0.01, 0.001):
        assert 0.2 * rate < model.anomalies(data, rate=rate).points.anomaly.mean() < 1.3 * rate
    with pytest.raises(FarcastError, match="newer data"):
        model.anomalies(data[data.ds < data.ds[900]])


def test_clipping_keeps_spikes_out_of_training_and_input():
    y = wave(1024)
    spiky = long({"a": y + 500 * np.isin(np.arange(1024), [300, 700, 985, 999])})[:1000]
    plain, clipped = (farcast.Forecaster(24, RIDGE, clip_outliers=clip).fit(spiky) for clip in (False, True))
    assert np.abs(clipped.predict().forecast - y[1000:]).max() < 1.2 < np.abs(plain.predict().forecast - y[1000:]).max()
    pd.testing.assert_frame_equal(clipped.predict(), clipped.predict(spiky))
    shifted = clipped.predict(long({"a": y[:1000] + 50 * (np.arange(1000) > 400)}))
    assert shifted.forecast.mean() > 40  # a lasting shift is no spike
