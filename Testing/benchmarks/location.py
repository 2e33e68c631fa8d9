"""Lobe, shares and side against the atlas itself, for heads that lie anyhow: location DATA [--part test]

The truth lays SRI24's parcellation over the patients whose headers put them in its space.
"""

import numpy as np

import braintumorseg as bts
from braintumorseg.geometry.rigid import rotation_by
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.reading import read_volume
from braintumorseg.preparation.alignment import moved
from braintumorseg.preparation.atlas import BRATS_GRID
from braintumorseg.training.atlas import STRUCTURES, atlas_structures
from Testing.benchmarks.markdown import print_table
from Testing.benchmarks.patients import parser_for, patients, truth

TURNS = {"As published": 0, "Turned by 20 degrees": 20, "Turned by 45 degrees": 45}


def agreement(tumour, scan, structures, midline, degrees, random):
    """Whether the lobe and the side agree, and how much of the tumour is put in another structure."""
    inside = Volume(tumour.codes > 0, tumour.grid.cropped(tumour.box))
    counts = np.bincount(structures.on(inside.grid, nearest=True)[inside.voxels], minlength=len(STRUCTURES) + 1)[1:]
    left = np.mean(inside.grid.index_to_lps(np.argwhere(inside.voxels)[:, ::-1])[:, 0] > midline)
    axis, motion = random.standard_normal(3), np.eye(4)
    turn = rotation_by(2 * np.tan(np.radians(degrees) / 2) * axis / np.linalg.norm(axis))
    motion[:3] = np.column_stack([turn, random.normal(0, degrees, 3)])
    found = bts.measure(tumour.moved(motion), brain=moved(scan, motion))
    shares = {row["structure"]: row["share_percent"] for row in found.location if row["region"] == "whole"}
    astray = np.abs([shares.get(name, 0) for name in STRUCTURES] - 100 * counts / counts.sum()).sum() / 2
    side = "left" if left >= 0.75 else "right" if left <= 0.25 else "both"
    return found.rows[0]["lobe"] == STRUCTURES[counts.argmax()], found.rows[0]["side"] == side, astray


def main():
    arguments, random = parser_for(__doc__).parse_args(), np.random.default_rng(0)
    atlas, scores = atlas_structures(arguments.data / "atlas-sri24"), {name: [] for name in TURNS}
    for source, case in patients(arguments):
        if (tumour := truth(source, case)).grid.same_as(BRATS_GRID):
            scan = read_volume(case.scans["t1c"])
            for name, degrees in TURNS.items():
                scores[name].append(agreement(tumour, scan, *atlas, degrees, random))
    rows = []
    for name, own in scores.items():
        lobes, sides, astray = np.transpose(own)
        rows.append(
            [
                name,
                *(f"{each.sum():.0f} of {len(own)}" for each in (lobes, sides)),
                f"{np.median(astray):.0f} % ({astray.max():.0f} %)",
            ]
        )
    print_table(["Head", "Same lobe", "Same side", "Shares differ by: median (largest)"], rows)


if __name__ == "__main__":
    main()
