"""From scans as they come to aligned, skull-stripped volumes on one 1 mm grid."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import SimpleITK as sitk

from braintumorseg.errors import InputError
from braintumorseg.images import rays
from braintumorseg.images.alignment import find_motion, share_outline
from braintumorseg.images.bias import without_bias
from braintumorseg.images.extraction import find_brain
from braintumorseg.images.grids import Grid, Points, bounding_box, resample
from braintumorseg.images.limits import refuse_implausible_extent
from braintumorseg.images.masks import Floats, Mask, filled, share_of, shrunk
from braintumorseg.images.naming import title_of
from braintumorseg.images.plausibility import check_scans
from braintumorseg.images.reading import ImageSource, read_image, read_into
from braintumorseg.images.scan import Scan, standardise, upright
from braintumorseg.progress import Progress, part_of, silent
from braintumorseg.threads import thread_map

_MARGIN = 4
_SMALLEST_BRAIN_ML = 20
_THICK_SLICE_MM = 2.5
_LEAST_COVERAGE, _FULL_COVERAGE = 0.3, 0.95


@dataclass(frozen=True)
class PreparedScans:
    scans: dict[str, sitk.Image]
    """Float32 on each scan's own scale, less any constant background, and zero outside the brain."""
    brain: sitk.Image
    reference: Grid
    """Of T1c, else of the first scan. The others are moved to that scan."""
    notes: list[str]
    transforms: dict[str, sitk.Transform] = field(default_factory=dict)
    """For each scan that was moved: from its own space to the reference's."""


def prepare(
    scans: Mapping[str, ImageSource], brain_mask: ImageSource | None = None, progress: Progress = silent
) -> PreparedScans:
    if not scans:
        raise InputError("No scan was given.")
    progress(0, "Reading")
    given_mask = None if brain_mask is None else _read_mask(brain_mask)
    study = list(read_into(standardise, scans, part_of(progress, 0, 0.25)).values())
    reference = next((scan for scan in study if scan.name == "t1c"), study[0])

    progress(0.25, "Aligning")
    loose = [scan for scan in study if scan is not reference and not share_outline(reference, scan)]
    found = thread_map(partial(find_motion, reference), loose, part_of(progress, 0.25, 0.6), "Aligning")
    motions = {scan.name: motion for scan, motion in zip(loose, found, strict=True) if motion}
    anchor = _anchor([reference, *(scan for scan in study if scan.name not in motions)])
    study = [scan.moved(motions[scan.name].transform) if scan.name in motions else scan for scan in study]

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
    notes += [note for scan in study for note in _notes_on(scan, volumes[scan.name], brain)]
    if given_mask is not None:
        notes.append(f"The supplied brain mask was used ({brain_ml:,.0f} ml).")
    elif not all(scan.stripped for scan in study):
        notes.append(f"The skull was removed, leaving {brain_ml:,.0f} ml. Check the brain mask.")
    notes += check_scans(study, volumes, brain, grid)

    finished = thread_map(lambda scan: _finished(scan, volumes[scan.name], brain, grid), study)
    images = {scan.name: image for scan, (image, _) in zip(study, finished, strict=True)}
    if evened := [scan.title for scan, (_, corrected) in zip(study, finished, strict=True) if corrected]:
        notes.append(f"Uneven brightness was corrected in {', '.join(evened)}.")
    transforms = {name: motion.transform for name, motion in motions.items()}
    progress(1, "Prepared")
    return PreparedScans(images, grid.image(brain), reference.field_of_view, notes, transforms)


def _anchor(unmoved: list[Scan]) -> Grid:
    """The lattice of the result: that of a scan with 1 mm voxels if there is one, to spare it interpolation."""
    scan = next((scan for scan in unmoved if np.allclose(scan.grid.spacing, 1, atol=2e-4)), unmoved[0])
    return replace(upright(scan.field_of_view), spacing=(1.0, 1.0, 1.0))


def _grid_around(points: Points, lattice: Grid, margin: int) -> Grid:
    indices = np.round(lattice.lps_to_index(points)).astype(int)
    size, origin = np.ptp(indices, axis=0) + 1 + 2 * margin, lattice.index_to_lps(indices.min(axis=0) - margin)
    return replace(lattice, size=tuple(size.tolist()), origin=tuple(origin.tolist()))


def _brain(
    study: list[Scan], lattice: Grid, given: sitk.Image | None, one_outline: bool
) -> tuple[Grid, dict[str, Floats], Mask]:
    """A grid around the brain, the scans on it, and the brain: as given, else as stripped, else as found."""
    stripped = [scan for scan in study if scan.stripped]
    brain = None
    if given is not None:
        extent = Grid.of(given).cropped(bounding_box(sitk.GetArrayViewFromImage(given), 1))
        grid = _grid_around(extent.index_to_lps(extent.corners), lattice, _MARGIN)
        brain = sitk.GetArrayFromImage(resample(given, grid)) >= 0.5
    elif stripped:
        grid = _grid_around(
            np.concatenate([scan.grid.index_to_lps(scan.grid.corners) for scan in stripped]), lattice, 0
        )
    else:
        surface = find_brain(study)
        grid = _grid_around(surface.points, lattice, _MARGIN)
        brain = rays.enclosed(surface.radii, surface.centre, grid)
    volumes = dict(zip((scan.name for scan in study), thread_map(lambda scan: scan.on(grid), study), strict=True))
    if brain is None:
        return grid, volumes, _outline([volumes[scan.name] for scan in stripped], one_outline)
    seen = [filled(volumes[scan.name] != 0) if scan.stripped else scan.coverage(grid) for scan in study]
    return grid, volumes, brain & np.logical_or.reduce(seen)


def _finished(scan: Scan, volume: Floats, brain: Mask, grid: Grid) -> tuple[sitk.Image, bool]:
    """The image, and whether its bias was corrected. Stripped scans stay as they are, like those models learn from."""
    if scan.stripped:
        return grid.image(volume), False
    corrected = without_bias(volume, brain)
    volume = volume if corrected is None else corrected
    # Where a scan does not reach, the brain should look unremarkable, not black.
    seen = scan.coverage(grid)
    volume[brain & ~seen] = np.median(volume[brain & seen][::16])
    return grid.image(volume), corrected is not None


def _notes_on(scan: Scan, volume: Floats, brain: Mask) -> list[str]:
    sampled = np.s_[::3, ::3, ::3]
    share = share_of(brain[sampled], volume[sampled] != 0)
    if share < _LEAST_COVERAGE:
        raise InputError(f"{scan.title} covers only {share:.0%} of the brain. Leave it out, or check its position.")
    notes = list(scan.notes)
    if max(scan.grid.spacing) > _THICK_SLICE_MM:
        notes.append(f"{scan.title} was interpolated from {max(scan.grid.spacing):.2g} mm slices.")
    if share < _FULL_COVERAGE:
        notes.append(f"{scan.title} covers only {share:.0%} of the brain; tumour in the rest may be missed.")
    return notes


def _read_mask(source: ImageSource) -> sitk.Image:
    image = read_image(source)
    refuse_implausible_extent(image.GetSize(), image.GetSpacing(), "The brain mask")
    voxels = sitk.GetArrayViewFromImage(image)
    # One half serves whole numbers and probabilities alike.
    inside = voxels >= 0.5
    if not inside.any():
        raise InputError("The brain mask is empty.")
    return Grid.of(image).image(inside)


def _outline(volumes: list[Floats], one_outline: bool) -> Mask:
    """The brain of stripped scans. Interpolation smears an outline outwards, so a rim that not all share is dropped."""
    supports = [volume != 0 for volume in volumes]
    union = filled(np.logical_or.reduce(supports))
    return union if one_outline else filled(np.logical_and.reduce(supports) | shrunk(union, 4))
