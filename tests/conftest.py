import hypothesis
import pytest
import torch

import fused_quant

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _same_start():
    """Seeds torch, and undoes a test's change to the thread count."""
    torch.manual_seed(0)
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


@pytest.fixture(params=fused_quant.available_isas())
def isa(request):
    """Runs the test on each instruction set in turn."""
    with fused_quant.forced(isa=request.param):
        yield request.param
