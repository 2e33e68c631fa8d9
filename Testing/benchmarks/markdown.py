"""Markdown tables for the figures page."""


def print_table(header, rows):
    print()
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def joined(values, digits=3):
    return " / ".join(f"{value:.{digits}f}" for value in values)
