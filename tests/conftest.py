import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

if "PYTEST_XDIST_WORKER" in os.environ:  # workers that each take every core wait on one another
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data sets: $UNMASK_DATA, or shared/data beside the checkout."""
    folder = Path(os.environ.get("UNMASK_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the real data sets are not here; set UNMASK_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def device():
    """Tests of networks run on a GPU where there is one."""
    torch = pytest.importorskip("torch")
    torch.backends.cudnn.allow_tf32 = False  # the oracles are compared at float32 precision
    return "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture
def jit():
    """Gives a function of torch.jit by its name, or skips the test where torch has removed it."""
    torch = pytest.importorskip("torch")

    def function(name):
        if not hasattr(torch.jit, name):
            pytest.skip(f"torch {torch.__version__} has removed torch.jit.{name}, so no such model can be made")
        return getattr(torch.jit, name)

    return function


@pytest.fixture(scope="session", autouse=True)
def no_default_judge():
    """No test downloads the default judge. Those that need a judge pass their own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("unmask.llm.trust.judge.loading.DEFAULT_MODEL", "/no/default/judge")
        yield


@pytest.fixture(scope="session", autouse=True)
def private_reply_cache(tmp_path_factory):
    """No test reads or writes the user's cached replies."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("unmask.llm.reply_cache.default_folder", lambda: tmp_path_factory.mktemp("replies"))
        yield


@pytest.fixture(scope="module")
def browser():
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    with sync_playwright() as playwright:
        path = os.environ.get("UNMASK_BROWSER") or next(found, playwright.chromium.executable_path)
        if not (shutil.which(path) or Path(path).is_file()):
            pytest.fail(
                f"These tests need Chromium, and there is none at {path}. Run "
                "`.venv/bin/playwright install --with-deps chromium`, or install it with your package "
                "manager (`apt-get install chromium`), or set UNMASK_BROWSER to its path.",
                pytrace=False,
            )
        chromium = playwright.chromium.launch(executable_path=shutil.which(path) or path)
        yield chromium
        chromium.close()
