"""Dates as people spell them."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

_TIME = r"((?:,? |T)\d\d?:\d\d.*)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_YEAR_FIRST = re.compile(rf"(\d{{4}})[-/.](\d\d?)[-/.](\d\d?){_TIME}")
_YEAR_LAST = re.compile(rf"(\d\d?)[-/.](\d\d?)[-/.](\d{{4}}){_TIME}")
_WORDED = re.compile(rf"(?:[a-z]+, )?(?:{_DAY}[- ]{_MONTH}|{_MONTH} {_DAY}),?[- ]\d{{4}}{_TIME}", re.IGNORECASE)
_SHORT_YEAR = re.compile(rf"(?:\d\d?/\d\d?/|\d\d[-.]\d\d[-.]|\d\d?[- ]{_MONTH}[- ])\d\d{_TIME}", re.IGNORECASE)
_ZONE = re.compile(r":\d\d(?:\.\d+)? ?(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)$")


def looks_like_date(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in (_YEAR_FIRST, _YEAR_LAST, _WORDED, _SHORT_YEAR))


def zone(text: str) -> str:
    """The time zone as it is written; empty without one."""
    return match[1] if (match := _ZONE.search(text)) else ""


def day_first(texts: Sequence[str]) -> bool | None:
    """The order that the first date with a day above 12 shows; None if there is none."""
    for match in filter(None, map(_YEAR_LAST.fullmatch, texts)):
        if max(int(match[1]), int(match[2])) > 12:
            return int(match[1]) > 12
    return None


def is_ambiguous(text: str, order_known: bool) -> bool:
    match = None if order_known else _YEAR_LAST.fullmatch(text)
    return int(match[1]) != int(match[2]) if match else bool(_SHORT_YEAR.fullmatch(text))


def in_format(texts: Sequence[str], date_format: str) -> list[str]:
    """Respell as ISO 8601 the texts that have this format."""
    dates = pd.to_datetime(list(texts), format=date_format, errors="coerce", utc="%z" in date_format)
    return [text if pd.isna(date) else date.isoformat() for text, date in zip(texts, dates, strict=True)]


def parse(texts: Sequence[str], is_day_first: bool) -> tuple[Any, bool]:
    """A DatetimeIndex, with NaT for what is no date, and whether several time zones had to become UTC."""
    spelled = [_year_first(text, is_day_first) for text in texts]
    try:
        return _parse(spelled, utc=False), False
    except ValueError:
        return _parse(spelled, utc=True), True


def _parse(texts: list[str], utc: bool) -> Any:
    dates = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=utc)
    if dates.hasnans:  # month names, or a clock with AM and PM
        dates = pd.to_datetime(texts, format="mixed", errors="coerce", utc=utc)
    return pd.DatetimeIndex(dates)


def _year_first(text: str, is_day_first: bool) -> str:
    if match := _YEAR_FIRST.fullmatch(text):
        year, month, day, time = match.groups("")
    elif match := _YEAR_LAST.fullmatch(text):
        month, day, year, time = match.groups("")
        month, day = (day, month) if is_day_first else (month, day)
    else:
        return text if _WORDED.fullmatch(text) else ""
    return f"{year}-{month:0>2}-{day:0>2}{time.lstrip(',')}" if int(month) <= 12 else ""
