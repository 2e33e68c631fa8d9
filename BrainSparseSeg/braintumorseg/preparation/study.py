"""From scans as they come to aligned, skull-stripped volumes on one 1 mm grid."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import SimpleITK as sitk

from braintumorseg.errors import Caution, InputError, refuse_unless
from braintumorseg.geometry.arrays import Floats, Mask
from braintumorseg.geometry.boxes import (
    bounding_box,
    box_at,
    enclosing,
    reframed,
    shape_of,
    shifted,
    start_of,
    whole_box,
)
from braintumorseg.geometry.filters import upsample
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.morphology import erode, fill_holes, share_of
from braintumorseg.geometry.rigid import matrix_of, rigid_transform
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.limits import refuse_implausible_extent
from braintumorseg.images.naming import title_of
from braintumorseg.images.reading import ImageSource, read_into, read_volume
from braintumorseg.labels.registration import RegisteredScan, centre_of_brightness
from braintumorseg.preparation.bias import without_bias
from braintumorseg.preparation.checks import check_scans, refuse_unlike_headers
from braintumorseg.preparation.extraction import find_brain
from braintumorseg.preparation.registration import find_motion, share_outline
from braintumorseg.preparation.scan import Scan, standardise
from braintumorseg.progress import Progress, part_of, silent
from braintumorseg.threads import thread_map

DARKEST, BRIGHTEST = -8.0, 24.0
"""In interquartile ranges from the median: beyond these, values are artefacts."""

_MARGIN = _MULTIPLE = 4
_SMALLEST_BRAIN_ML = 20
_THICK_SLICE_MM = 2.5
_LEAST_COVERAGE, _FULL_COVERAGE = 0.3, 0.95


@dataclass(frozen=True, repr=False)
class PreparedStudy:
    """One patient's scans as every model takes them."""

    sequences: tuple[str, ...]
    intensities: Floats
    """(sequences, z, y, x) in interquartile ranges from the brain's median; zero outside the brain."""
    coverage: Mask
    """(sequences, z, y, x): the brain, where that sequence reaches."""
    brain: Mask
    grid: Grid
    """Of these arrays: 1 mm, upright, and a multiple of four along each axis."""
    reference: Grid
    """Of T1c, else of the first scan. The others are moved to that scan."""
    notes: list[str]
    scans: tuple[RegisteredScan, ...] = ()

    @property
    def transforms(self) -> dict[str, sitk.Transform]:
        """For each scan that was moved: from its own space to the reference's."""
        return {scan.sequence: rigid_transform(scan.to_labels) for scan in self.scans if scan.moved}


def prepare(
    scans: Mapping[str, ImageSource],
    brain_mask: ImageSource | None = None,
    progress: Progress = silent,
    force: bool = False,
) -> PreparedStudy:
    """Read, check, register, strip and normalise scans, which are given by sequence."""
    if not scans:
        raise InputError("No scan was given.")
    progress(0, "Reading")
    given_mask = None if brain_mask is None else _read_mask(brain_mask)
    read = read_into(
        lambda name, scan: (standardise(name, scan, force), centre_of_brightness(scan)),
        scans,
        part_of(progress, 0, 0.25),
    )
    study = [scan for scan, _ in read.values()]
    refuse_unlike_headers(study, given_mask)
    reference = next((scan for scan in study if scan.name == "t1c"), study[0])

    progress(0.25, "Registering")
    loose = [scan for scan in study if scan is not reference and not share_outline(reference, scan)]
    found = thread_map(partial(find_motion, reference), loose, part_of(progress, 0.25, 0.6), "Registering")
    motions = {scan.name: motion for scan, motion in zip(loose, found, strict=True) if motion}
    anchor = _anchor([reference, *(scan for scan in study if scan.name not in motions)])
    to_reference = {name: matrix_of(motions[name].transform) if name in motions else np.eye(4) for name in read}
    study = [scan.moved(to_reference[scan.name]) if scan.name in motions else scan for scan in study]

    progress(0.6, "Finding the brain")
    grid, volumes, brain = _brain(study, anchor, given_mask, one_outline=not loose)
    brain_ml = np.count_nonzero(brain) / 1000
    if brain_ml < _SMALLEST_BRAIN_ML:
        culprit = "The scans hold" if given_mask is None else "The brain mask covers"
        raise InputError(f"{culprit} only {brain_ml:.0f} ml of tissue. Check each image's position and voxel size.")

    progress(0.85, "Checking the scans")
    box = bounding_box(brain, _MARGIN)
    grid, brain = grid.cropped(box), brain[box]
    masked = not loose and given_mask is None and reference.stripped
    volumes = {name: volume[box] if masked else volume[box] * brain for name, volume in volumes.items()}
    notes = [
        f"{title_of(name)} was moved by {motion.millimetres:.1f} mm and {motion.degrees:.1f} degrees "
        f"to match {reference.title}."
        for name, motion in motions.items()
    ]
    notes += [note for scan in study for note in _notes_on(scan, volumes[scan.name], brain, force)]
    if given_mask is not None:
        notes.append(f"The supplied brain mask was used ({brain_ml:,.0f} ml).")
    elif not all(scan.stripped for scan in study):
        notes.append(f"The skull was removed, leaving {brain_ml:,.0f} ml. Check the brain mask.")
    notes += check_scans(study, volumes, brain, grid, force)

    padded = whole_box(-(-np.array(grid.shape) // _MULTIPLE) * _MULTIPLE)
    intensities = np.zeros((len(study), *shape_of(padded)), np.float32)
    coverage, inner = np.zeros(intensities.shape, bool), whole_box(grid.shape)

    def finish(index: int) -> bool:
        scan = study[index]
        volume, coverage[index][inner], corrected = _evened(scan, volumes[scan.name], brain, grid)
        _normalise(volume, brain, intensities[index][inner])
        return corrected

    if evened := [scan.title for scan, done in zip(study, thread_map(finish, range(len(study))), strict=True) if done]:
        notes.append(f"Uneven brightness was corrected in {', '.join(evened)}.")
    progress(1, "Prepared")
    return PreparedStudy(
        sequences=tuple(scan.name for scan in study),
        intensities=intensities,
        coverage=coverage,
        brain=reframed(brain, inner, padded),
        grid=grid.cropped(padded),
        reference=reference.field_of_view,
        notes=notes,
        scans=tuple(
            RegisteredScan(name, scan.field_of_view.upright(), centre, to_reference[name])
            for name, (scan, centre) in read.items()
        ),
    )


def centre_and_scale(values: Floats) -> tuple[float, float]:
    """Median and interquartile range, each averaged over nearby quantiles so that rounded values do not shift them."""
    ordered = np.sort(values[:: 1 + len(values) // 60_000])
    low, middle, high = (
        float(ordered[int(start * len(ordered)) : int((start + 0.2) * len(ordered)) + 1].mean(dtype=np.float64))
        for start in (0.15, 0.4, 0.65)
    )
    return middle, (high - low) or float(ordered[-1] - ordered[0]) or 1.0


def _normalise(volume: Floats, brain: Mask, target: Floats) -> None:
    values = volume[::2, ::2, ::2][brain[::2, ::2, ::2]]
    # Where a scan's field of view cuts the brain, the rest holds its background value.
    covered = values[values != volume.flat[0]]
    centre, scale = centre_and_scale(covered if len(covered) > len(values) / 4 else values)
    standard = (volume - centre) / scale
    np.multiply(standard.clip(DARKEST, BRIGHTEST, out=standard), brain, out=target)


def _anchor(unmoved: list[Scan]) -> Grid:
    """The lattice of the result: that of a scan with 1 mm voxels if there is one, to spare it interpolation."""
    scan = next((scan for scan in unmoved if np.allclose(scan.grid.spacing, 1, atol=2e-4)), unmoved[0])
    return replace(scan.field_of_view.upright(), spacing=(1.0, 1.0, 1.0))


def _grid_around(grids: list[Grid], lattice: Grid, margin: int) -> Grid:
    box = enclosing(map(lattice.covering, grids))
    return lattice.cropped(box_at(start_of(box) - margin, np.add(shape_of(box), 2 * margin)))


def _brain(
    study: list[Scan], lattice: Grid, given: Volume | None, one_outline: bool
) -> tuple[Grid, dict[str, Floats], Mask]:
    """A grid around the brain, the scans on it, and the brain: as given, else as stripped, else as found."""
    stripped = [scan for scan in study if scan.stripped]
    brain = None
    if given is not None:
        grid = _grid_around([given.grid.cropped(bounding_box(given.voxels, 1))], lattice, _MARGIN)
        brain = given.on(grid) >= 0.5
    elif stripped:
        grid = _grid_around([scan.grid for scan in stripped], lattice, 0)
    else:
        odds = find_brain(study, lattice)
        grid = _grid_around([odds.grid.cropped(bounding_box(odds.voxels > 0))], lattice, _MARGIN)
        brain = upsample(odds.voxels, 2, shifted(lattice.covering(grid), -start_of(lattice.covering(odds.grid)))) > 0
    volumes = dict(zip((scan.name for scan in study), thread_map(lambda scan: scan.at_1_mm(grid), study), strict=True))
    if brain is None:
        return grid, volumes, _outline([volumes[scan.name] for scan in stripped], one_outline)
    seen = [fill_holes(volumes[scan.name] != 0) if scan.stripped else scan.coverage(grid) for scan in study]
    return grid, volumes, brain & np.logical_or.reduce(seen)


def _evened(scan: Scan, volume: Floats, brain: Mask, grid: Grid) -> tuple[Floats, Mask, bool]:
    """The volume, where it reaches, and whether its bias was corrected. That of stripped scans is left as it is."""
    if scan.stripped:
        return volume, brain & (volume != 0), False
    corrected = without_bias(volume, brain)
    volume = volume if corrected is None else corrected
    # Where a scan does not reach, the brain should look unremarkable, not black.
    seen = brain & scan.coverage(grid)
    volume[brain & ~seen] = np.median(volume[seen][::16])
    return volume, seen, corrected is not None


def _notes_on(scan: Scan, volume: Floats, brain: Mask, force: bool) -> list[str]:
    sampled = np.s_[::3, ::3, ::3]
    share = share_of(brain[sampled], volume[sampled] != 0)
    notes = list(scan.notes)
    if max(scan.grid.spacing) > _THICK_SLICE_MM:
        notes.append(f"{scan.title} was interpolated from {max(scan.grid.spacing):.2g} mm slices.")
    if not share:
        raise InputError(f"{scan.title} covers none of the brain. Leave it out, or check its position.")
    if share < _LEAST_COVERAGE:
        finding = f"{scan.title} covers only {share:.0%} of the brain."
        notes.append(refuse_unless(force, finding, "Leave it out, or check its position."))
    elif share < _FULL_COVERAGE:
        notes.append(Caution(f"{scan.title} covers only {share:.0%} of the brain; tumour in the rest may be missed."))
    return notes


def _read_mask(source: ImageSource) -> Volume:
    given = read_volume(source)
    refuse_implausible_extent(given.grid.size, given.grid.spacing, "The brain mask")
    # One half serves whole numbers and probabilities alike.
    inside = given.voxels >= 0.5
    if not inside.any():
        raise InputError("The brain mask is empty.", "brain_mask")
    return Volume(inside, given.grid)


def _outline(volumes: list[Floats], one_outline: bool) -> Mask:
    """The brain of stripped scans. Interpolation smears an outline outwards, so a rim that not all share is dropped."""
    supports = [volume != 0 for volume in volumes]
    union = fill_holes(np.logical_or.reduce(supports))
    return union if one_outline else fill_holes(np.logical_and.reduce(supports) | erode(union, 4))
