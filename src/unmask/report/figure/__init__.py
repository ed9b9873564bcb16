"""Render a page as a matplotlib figure, with no display and none of pyplot's global state."""

from matplotlib.figure import Figure

from unmask.report.blocks import Audience, Block, Page, Prose, Table
from unmask.report.figure import charts, diagrams, text  # noqa: F401  (they register their drawings)
from unmask.report.figure.canvas import INK, MARGIN, WIDTH, Canvas, draw


def figure(page: Page, audience: Audience = "expert") -> Figure:
    """Draw the blocks of one view that have a drawing."""
    canvas = Canvas(audience)
    canvas.write(page.subject, 8)
    canvas.write(page.title, 15, INK, "bold")
    canvas.write(page.subtitle, 10)
    waiting = list(filter(_is_drawn, page.view(audience)))
    while waiting:
        size = 2 if len(waiting) > 1 and waiting[0].half and waiting[1].half else 1
        row, waiting = waiting[:size], waiting[size:]
        start, ends = canvas.top + 0.2, []
        canvas.width = (WIDTH - MARGIN) / size - MARGIN
        for index, block in enumerate(row):
            canvas.left, canvas.top = MARGIN + index * (canvas.width + MARGIN), start
            canvas.write(block.title, 10.5, INK, "bold")
            draw(block, canvas)
            canvas.write(block.caption, 8)
            ends.append(canvas.top)
        canvas.top = max(ends)
    return canvas.finish()


def _is_drawn(block: Block) -> bool:
    if isinstance(block, Table):
        return block.drawn
    if isinstance(block, Prose):
        return block.aside or block.drawn
    return draw.dispatch(type(block)) is not draw.dispatch(object)
