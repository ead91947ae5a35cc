import numpy as np
import pytest
from samples import long, wave

import farcast
from farcast import Chronos2, FarcastError

DATA = long({"a": wave(208)}).assign(x=np.random.default_rng(0).integers(0, 2, 208).astype(float)).eval("y = y + 4 * x")


def test_it_equals_the_pipeline_with_covariates_and_the_file_holds_no_weights(chronos, tmp_path):
    past, future = DATA[:200], DATA[200:].drop(columns="y")
    model = farcast.Forecaster(8, "chronos-2").fit(past, known="x")
    direct = chronos.predict_df(past, future, "unique_id", "ds", "y", 8, [0.5])
    np.testing.assert_allclose(model.predict(future=future).forecast, direct["0.5"], atol=1e-3)
    model.save(tmp_path / "m")
    assert (tmp_path / "m").stat().st_size < 50_000


def test_weights_from_a_folder(chronos, tmp_path):
    chronos.save_pretrained(tmp_path / "weights")
    panel = farcast.read(DATA)
    ours, hub = (
        one.fit(panel, 4).predict(panel, panel.latest).mean for one in (Chronos2(str(tmp_path / "weights")), Chronos2())
    )
    np.testing.assert_allclose(ours, hub)
    with pytest.raises(FarcastError, match="Cannot load"):
        Chronos2(str(tmp_path)).fit(panel, 4)
