from pathlib import Path


def price(rows):
    if Path("outage").exists() and len(list(Path("out").glob("part-*"))) >= 1:
        raise ConnectionError("the service is down")
    return 2 * rows["a"] + 3 * rows["b"]
