"""Steps in a figure."""

from unmask.report import scales
from unmask.report.sheet import INK, Sheet, clip, lettering
from unmask.report.steps import Steps
from unmask.report.words import count

_MOST = 60


def draw_steps(block: Steps, sheet: Sheet) -> None:
    left, width = sheet.left, sheet.width
    for number, step in list(block.numbered())[:_MOST]:
        start, indent, gutter = sheet.top, 0.25 * step.indent, 0.2 + 0.07 * len(number)
        sheet.left, sheet.width = left + indent, gutter
        margin = sheet.axes(0.17)
        margin.set_axis_off()
        margin.text(0, 0.25, **lettering(number, 9))
        sheet.left, sheet.width, sheet.top = left + indent + gutter, max(1, width - indent - gutter), start
        sheet.write(step.rule, 9, INK, "bold")
        sheet.top -= 0.04
        sheet.write(step.detail, 8.5)
        sheet.write(clip(step.outcome, 600), 9, scales.POSITIVE)
        sheet.top += 0.04
    sheet.left, sheet.width = left, width
    if len(block.steps) > _MOST:
        sheet.write(f"The HTML report shows {count(len(block.steps) - _MOST, 'more step')}.", 8.5)
