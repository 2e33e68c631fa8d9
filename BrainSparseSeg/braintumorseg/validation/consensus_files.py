"""Saving a consensus."""

from braintumorseg.files import PathLike
from braintumorseg.images.grids import resample
from braintumorseg.images.reading import write_image
from braintumorseg.images.segnrrd import names_segments, write_segments
from braintumorseg.validation.consensus_result import Consensus


def write_consensus(result: Consensus, path: PathLike, by_majority: bool = False) -> None:
    """As a label map or, if the name ends in .seg.nrrd, as segments, which may overlap."""
    if names_segments(path):
        file = result.segments(by_majority)
        write_segments([resample(layer, result.ballot.grid, labels=True) for layer in file.layers], file.segments, path)
    else:
        write_image(result.majority if by_majority else result.consensus, path)
