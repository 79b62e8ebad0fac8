"""Tables for the terminal."""

from rich.cells import cell_len, set_cell_size


def table(heading: list[str], rows: list[list[str]]) -> list[str]:
    """Plain text, so that no name is read as markup or shortened to fit the terminal."""
    lines = [heading, *rows]
    widths = [max(map(cell_len, column)) for column in zip(*lines)]
    return ["  ".join(map(set_cell_size, row, widths)).rstrip() for row in lines]
