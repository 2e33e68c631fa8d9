"""The public patients of one part of the split, for benchmarks."""

import argparse
from pathlib import Path

import numpy as np

import braintumorseg as bts
from braintumorseg.training.split import PARTS, SOURCES, public_cases

BRATS = [source for source in SOURCES if source.startswith(("brats20", "more-")) and "2013" not in source]


def parser_for(description, needs_model=False):
    """The model that ships has learned from every part, so its accuracy here would flatter it."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="one folder a source")
    parser.add_argument("--part", choices=PARTS, default="tuning", help="make choices on tuning; only report test")
    parser.add_argument("--model", required=needs_model, help="default-2.btsmodel of training has not seen test")
    parser.add_argument("--every", type=int, default=1, help="take every nth patient")
    return parser


def patients(arguments, sources=BRATS):
    found = [(source, case) for source, case in public_cases(arguments.data, arguments.part) if source in sources]
    return found[:: getattr(arguments, "every", 1)]


def truth(source, case):
    return bts.read_tumour(case.labels, SOURCES[source])


def dice(one, other):
    total = np.count_nonzero(one) + np.count_nonzero(other)
    return 2 * np.count_nonzero(np.logical_and(one, other)) / total if total else 1.0


def whole_ml(result):
    return result.millilitres(result.classes.values())
