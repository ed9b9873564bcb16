import pytest


@pytest.fixture(scope="session")
def device():
    torch = pytest.importorskip("torch")
    torch.backends.cudnn.allow_tf32 = False  # the oracles are compared at float32 precision
    return "cuda" if torch.cuda.is_available() else "cpu"
