"""Source code in a figure."""

from unmask.report.figure import draw
from unmask.report.sheet import SOFT, Sheet
from unmask.report.source import Source
from unmask.report.typeset import Typeset, write_key


@draw.register
def _source(block: Source, sheet: Sheet) -> None:
    text = Typeset(sheet, len(block.lines), block.peak)
    for row, line in enumerate(block.lines):
        text.write(0, row, f"{block.sign(line):>3} {line.number or '':>{block.digits}}", SOFT)
        text.write_runs(block.digits + 6, row, line.runs)
    write_key(sheet, block.peak, block.sides, block.axis, (" (-)", " (+)"))
