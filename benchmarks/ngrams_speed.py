"""Index a large corpus by letters and by words: time, peak memory, and the time of a count.

Usage: python ngrams_speed.py [MEGABYTES | TEXT_FILE]. Targets at 100 MB: 60 s, 12 times the size, and 1 ms.
The made corpus splices random runs of one to six words from film reviews, so its words are real and no passage repeats.
"""

import gzip
import json
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
from common import data, header, show, timed


def make(file, megabytes):
    with gzip.open(data("movie_reviews/reviews"), "rt", encoding="utf-8") as lines:
        source = np.frombuffer(" ".join(json.loads(line)["text"] for line in lines).encode(), np.uint8)
    rng, starts = np.random.default_rng(0), np.flatnonzero(source == ord(" ")) + 1
    with file.open("wb") as out:
        while out.tell() < megabytes * 1e6:
            first = rng.integers(len(starts) - 6, size=10_000)
            sizes = starts[first + rng.integers(1, 7, len(first))] - starts[first]
            out.write(source[np.arange(sizes.sum()) + np.repeat(starts[first] - sizes.cumsum() + sizes, sizes)])


def measure(file, unit):
    from unmask.glassbox import NGrams

    size, text, before = file.stat().st_size, file.read_text(encoding="utf-8"), process_time()
    model, seconds = timed(lambda: NGrams(text, unit))
    processor = process_time() - before
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    rng = np.random.default_rng(1)
    stretches = (text[at : at + 400].split(" ")[1:-1] for at in rng.integers(len(text), size=2000))
    phrases = [phrase for words in stretches if (phrase := " ".join(words[: rng.integers(1, 9)])).strip()]
    counts, times = zip(*(timed(lambda phrase=phrase: model.count(phrase)) for phrase in phrases), strict=True)
    assert min(counts) > 0, "a phrase from the corpus was not found"
    model.provenance(phrases[0])  # compiles
    return {
        "MB": size / 1e6,
        "index, s": seconds,
        "index, processor s": processor,
        "peak of the whole process / size": peak / size,
        "count, median ms": 1e3 * np.median(times),
        "count, 99th percentile ms": 1e3 * np.quantile(times, 0.99),
        "str.count, ms": 1e3 * timed(lambda: text.count(phrases[0]))[1],
        "provenance of 10,000 characters, ms": 1e3 * timed(lambda: model.provenance(" ".join(phrases)[:10_000]))[1],
    }


def apart(work, *arguments):
    """In a process of its own, whose peak memory is then that of this work."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


if __name__ == "__main__":
    header("N-grams in a suffix array", "pydivsufsort", "numpy")
    given = sys.argv[1] if len(sys.argv) > 1 else "100"
    with TemporaryDirectory() as folder:
        if not (file := Path(given)).is_file():
            apart(make, file := Path(folder, "corpus.txt"), float(given))
        show({unit: apart(measure, file, unit) for unit in ("letter", "word")})
