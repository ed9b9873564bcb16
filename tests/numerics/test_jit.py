"""Compiled kernels work whether or not their cache does."""

import errno
import gc
import runpy
from pathlib import Path

import pytest
from numba.core import config
from numba.core.caching import IndexDataCacheFile
from numba.core.errors import TypingError

import unmask
from unmask.numerics.jit import jit

KERNEL = "from unmask.numerics.jit import jit\n\n@jit()\ndef double(x):\n    return 2 * x\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    (tmp_path / "kernel.py").write_text(KERNEL)
    monkeypatch.setattr(config, "CACHE_DIR", "")
    monkeypatch.syspath_prepend(tmp_path)
    return lambda: runpy.run_module("kernel", run_name="builtins")["double"]


def test_the_cache_is_used(load):
    assert load()(2) == 4
    again = load()
    assert again(3) == 6 and sum(again.stats.cache_hits.values()) == 1


def test_a_cache_that_names_a_renamed_class_is_replaced(load, tmp_path):
    assert load()(2) == 4
    [index] = (tmp_path / "__pycache__").glob("*.nbi")
    index.write_bytes(index.read_bytes().replace(b"numba.core", b"numba.gone"))
    assert load()(2) == 4
    again = load()
    assert again(3) == 6 and sum(again.stats.cache_hits.values()) == 1


def test_nowhere_to_write(load, tmp_path, monkeypatch):
    (tmp_path / "__pycache__").touch()  # not even root can make a folder in a file
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "__pycache__"))
    assert load()(2) == 4


def test_a_full_disk(load, monkeypatch):
    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "save", no_space)
    assert load()(2) == 4


def test_no_kernel_asks_numba_for_a_cache_itself():
    sources = Path(unmask.__file__).parent.rglob("*.py")
    assert [
        path.name for path in sources if "cache=True" in path.read_text("utf-8") and "numba" in path.read_text("utf-8")
    ] == ["jit.py"]


@pytest.mark.parametrize("terminal", [True, False])
def test_a_terminal_sees_progress_while_compiling_but_not_while_loading(load, monkeypatch, capsys, terminal):
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    assert load()(2) == 4
    assert ("compiling" in capsys.readouterr().err) == terminal
    assert load()(2) == 4
    assert not capsys.readouterr().err


def test_compiling_leaves_the_process_as_it_was_even_if_it_fails():
    before = gc.isenabled(), config.LOOP_VECTORIZE
    with pytest.raises(TypingError):
        jit(vectorize=False)(lambda x: x.missing)(1)
    assert (gc.isenabled(), config.LOOP_VECTORIZE) == before
