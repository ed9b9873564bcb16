"""Silence the warnings and logs of model libraries, in a process that is ours."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_QUIET = {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}


@contextmanager
def quietly() -> Iterator[None]:
    """Ignore warnings and lower the Hugging Face log level, unless the user has set either."""
    added = {name: value for name, value in _QUIET.items() if name not in os.environ}
    os.environ.update(added)
    try:
        with warnings.catch_warnings():
            if not sys.warnoptions:
                warnings.simplefilter("ignore")
                # A model from another release of scikit-learn can predict wrongly, so that warning stays.
                warnings.filterwarnings("once", "Trying to unpickle estimator")
            yield
    finally:
        for name in added:
            os.environ.pop(name, None)
