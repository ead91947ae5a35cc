from contextlib import contextmanager

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", max_examples=25, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture
def file(tmp_path):
    """Write text or bytes to a file, and give its path."""

    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture(scope="session")
def chronos():
    """The real Chronos-2 weights, from the hub or its cache, with calibration cut to its least."""
    from farcast import FarcastError
    from farcast.models import chronos

    try:
        pipeline = chronos._pipeline("chronos-2", chronos.Chronos2().weights)[0]
    except FarcastError as error:
        pytest.skip(str(error))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chronos, "CALIBRATION_PATCHES", 1)
        yield pipeline


@pytest.fixture(scope="session")
def tiny_chronos_3(tmp_path_factory):
    """The library's Chronos-3 with a few random weights. It tests the adapter, and can forecast nothing."""
    import torch
    from chronos.chronos3 import Chronos3Config, Chronos3Model, Chronos3Pipeline

    import farcast

    patches = dict.fromkeys(("input_patch_size", "input_patch_stride", "output_patch_size"), 16)
    quantiles = [0.01, 0.05, *(tenth / 10 for tenth in range(1, 10)), 0.95, 0.99]
    settings = patches | {"context_length": 512, "max_output_patches": 2, "quantiles": quantiles}
    folder = tmp_path_factory.mktemp("chronos-3")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = Chronos3Model(Chronos3Config(16, 8, 32, 1, 2, chronos_config=settings))
        for weight in model.parameters():  # some start at 0, which would hide what attention reads
            torch.nn.init.normal_(weight, std=0.3)
    Chronos3Pipeline(model).save_pretrained(folder)
    return farcast.Chronos3(str(folder), context=64)


@pytest.fixture
def odd_torch():
    """A context with every torch setting that a calling program might have changed. They must still hold at its end."""
    import torch

    @contextmanager
    def settings():
        torch.set_default_dtype(torch.float64)
        try:
            with torch.no_grad(), torch.inference_mode(), torch.autocast("cpu"), torch.device("meta"):
                yield
                assert torch.is_inference_mode_enabled() and not torch.is_grad_enabled()
                assert torch.is_autocast_enabled("cpu")
                assert (torch.empty(1).dtype, torch.empty(1).device.type) == (torch.float64, "meta")
        finally:
            torch.set_default_dtype(torch.float32)

    return settings
