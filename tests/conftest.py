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
        pipeline = chronos._pipeline(chronos.Chronos2().weights)[0]
    except FarcastError as error:
        pytest.skip(str(error))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chronos, "CALIBRATION_PATCHES", 1)
        yield pipeline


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
