"""Character ranges of the words, sentences and lines of a text, in any script."""

import numpy as np
import regex

#: Scripts that put no spaces between words. Without a dictionary, their unit is the character cluster.
_UNSPACED = r"[\p{Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_NON_SPACE = r"[^\s\x1c-\x1f]"  # all but white space, as str.strip has it
_LETTER = rf"(?:(?=[\p{{L}}\p{{N}}_])(?!{_UNSPACED})\X)"
_JOINER = r"(?:['’]|(?<=\d)[.,](?=\d))"
_WORD = regex.compile(rf"{_LETTER}+(?:{_JOINER}{_LETTER}+)*|[=!<>+\-*/%&|^:]=+|->|(\p{{P}})\1+|(?={_NON_SPACE})\X")
_SPACED_LETTER = regex.compile(rf"(?!{_UNSPACED})[\p{{L}}\p{{N}}\p{{M}}_]")
_LINE = regex.compile(rf"{_NON_SPACE}(?:[^\n\r]*{_NON_SPACE})?")
_ABBREVIATION = r"(?<!\b(?:\p{Lu}|Mr|Mrs|Ms|Dr|Prof|Capt|Lt|Sgt|St|Mt|Jr|Sr|vs|e\.g|i\.e))"
#: Abbreviations that can also end a sentence, where what follows shows that they do not.
_GOES_ON = (
    r"(?<=\b(?:Inc|Ltd|Corp|Co|etc|al|[ap]\.m|[Aa]pprox|incl|excl|cf|[Mm]ax|[Mm]in|[Aa]vg))\.,? [\p{Ll}\p{Sc}\d(]"
    r"|(?<=\b[ap]\.m)\. (?:(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|[A-Z]{1,3}T)\b"
    r"|(?<=\b(?:No|pp?|ca|[Ff]ig|Art|[Ss]ec|[Vv]ol|[Ee]xt|Jan|Feb|Aug|Sept?|Oct|Nov|Dec))\. \d"
)
#: What a model calls a passage of its context.
PASSAGE = r"(?:doc(?:ument)?|source|passage|context|chunk|excerpt|snippet)s?"
#: As a model cites one: [2], [1, 3], [doc2], [faq.md], (Document 2), (Source: faq.md), and OpenAI's 【4:0†source】.
CITATION = (
    rf"(?i:(?:\[(?:\^|{PASSAGE}[ _]?)?|\((?:see )?{PASSAGE} #?)\d{{1,3}}(?:(?:[,–-]| and) ?\d{{1,3}})*[])]"
    r"(?:\(http\S*?\))?|\[\[\d{1,3}\]\](?:\(http\S*?\))?|\[[\w/-]{1,60}\.(?:md|pdf|txt|html?|docx?)\]"
    # A source has a title, a number or a file's name. "(source: a worn seal)" states something.
    r"|[(\[]sources?: (?!\d+ |(?-i:[^)\]\n]{0,80}(?<= )(?!of |and )\p{Ll}+ \p{Ll}))"
    r"(?:[^)\];:\n]|:/){1,80}[)\]]|【[\d:]+†[^】\n]{1,80}】)"
)
_CLOSERS = r"""[\p{Pe}\p{Pf}"']*"""
_SENTENCE_END = regex.compile(
    rf"(?:(?=\.){_ABBREVIATION}(?!{_GOES_ON})(?<!\.)\.|[!?]|\.\.\.(?=\s+\p{{Lu}})){_CLOSERS}{CITATION}*(?=\s)"
    rf"|(?:(?![.!?])\p{{Sentence_Terminal}})+{_CLOSERS}|\n[^\S\n]*\n"
)
_PARAGRAPH_END = regex.compile(r"\n[^\S\n]*\n")

Spans = list[tuple[int, int]]


def words(text: str) -> Spans:
    """Every character but white space is in one word. Punctuation and emoji are words of their own."""
    return [match.span() for match in _WORD.finditer(text)]


def lines(text: str) -> Spans:
    return [match.span() for match in _LINE.finditer(text)]


def sentence_ends(text: str, line_breaks: bool = False) -> list[int]:
    """The position after each finished sentence. With `line_breaks`, a line's end also finishes one."""
    ends = {match.end() for match in _SENTENCE_END.finditer(text)}
    if line_breaks:
        ends |= {match.start() for match in regex.finditer(r"\n", text)}
    return sorted(ends)


def sentences(text: str, line_breaks: bool = False) -> Spans:
    ends = sentence_ends(text, line_breaks)
    spans = []
    for start, end in zip([0, *ends], [*ends, len(text)], strict=True):
        if piece := text[start:end].lstrip():
            spans.append((end - len(piece), end - len(piece) + len(piece.rstrip())))
    return spans


def first_sentence(text: str) -> str | None:
    """The text up to its first full stop or line break after a word, once there is one."""
    if not (word := regex.search(r"\w", text)):
        return None
    return next((text[:end] for end in sentence_ends(text, line_breaks=True) if end >= word.end()), None)


def positions(text: str, spans: Spans) -> np.ndarray:
    """(spans, 1): places on a line, with wide gaps between sentences and wider ones between paragraphs."""
    starts = np.array([start for start, _ in spans])
    sentence = np.searchsorted(sentence_ends(text, line_breaks=True), starts, side="right")
    paragraph = np.searchsorted([match.end() for match in _PARAGRAPH_END.finditer(text)], starts, side="right")
    return (np.arange(len(spans)) + 1000 * sentence + 1_000_000 * paragraph)[:, None]


def starts_word(piece: str) -> bool:
    return piece[0].isalnum()


def would_fuse(left: str, right: str) -> bool:
    """Whether two pieces, side by side, would read as one word."""
    return bool(_SPACED_LETTER.match(left[-1]) and _SPACED_LETTER.match(right[0]))
