"""One scan, checked and brought to a standard form without interpolation."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage

from braintumorseg.errors import Caution, InputError, refuse_unless
from braintumorseg.geometry.arrays import Array, Floats, Mask
from braintumorseg.geometry.boxes import bounding_box
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.morphology import close, fill_holes, share_of
from braintumorseg.geometry.rigid import Matrix
from braintumorseg.geometry.volume import Volume
from braintumorseg.images.annotation import MODALITY_KEY, notes_in
from braintumorseg.images.limits import refuse_implausible_extent
from braintumorseg.images.naming import title_of
from braintumorseg.images.placing import tells_sides

COARSE_MM = 2.0

_OTHER_MODALITIES = {"CT": "CT", "PT": "PET", "NM": "SPECT", "US": "sonogram", "RTDOSE": "dose map"}
_SAMPLE_MM = 4.0
_FEWEST_LEVELS = 8
# The largest brains reach 2 litres with the fluid around them.
_LARGEST_BRAIN_ML = 2500
# As a share of the median, bone is darker than this; stripped brains stay above 0.8.
_BONE = 0.55
_MOST_NAN_SHARE, _MOST_HOLE_SHARE = 0.05, 0.2


@dataclass(frozen=True, repr=False)
class Scan(Volume):
    """Float32 and upright, cropped to what is not background, and shifted so that background is zero."""

    name: str
    field_of_view: Grid
    stripped: bool
    notes: tuple[str, ...]

    @property
    def title(self) -> str:
        """Its sequence, as a message spells it."""
        return title_of(self.name)

    def moved(self, rigid: Matrix) -> "Scan":
        """The same voxels in another place."""
        return replace(self, grid=self.grid.moved(rigid), field_of_view=self.field_of_view.moved(rigid))

    def at_1_mm(self, grid: Grid) -> Floats:
        """(z, y, x) on a 1 mm grid, with finer voxels averaged first."""
        return self.binned(1).on(grid)

    def coverage(self, grid: Grid) -> Mask:
        """(z, y, x): where the field of view reaches."""
        return grid.within(self.field_of_view)

    @cached_property
    def coarse(self) -> Volume:
        """In voxels of about 2 mm or more, and without extreme values."""
        binned = self.binned(COARSE_MM)
        sample = binned.voxels[::2, ::2, ::2]
        low, high = np.percentile(sample[sample != 0], [0.5, 99.5]).tolist()
        # Registration aligns a stripped brain by its outline too, so it needs background around it.
        margin = np.round(12 / np.array(binned.grid.spacing[::-1])).astype(int) * self.stripped
        grid = binned.grid.padded(margin)
        return Volume(binned.on(grid).clip(min(low, 0), max(high, 0)), grid)


def standardise(name: str, volume: Volume, force: bool = False) -> Scan:
    """Check one scan, and bring it to the standard form. `force` overrules what is only judged from its values."""
    title, whole, raw = title_of(name), volume.grid, volume.voxels
    refuse_implausible_extent(whole.size, whole.spacing, f"The {title} scan")
    sample = raw[_sampling(whole)]
    notes, modality = notes_in(volume.metadata, title), volume.metadata.get(MODALITY_KEY, "").strip()
    if modality in _OTHER_MODALITIES:
        raise InputError(f"The scan given as {title} is a {_OTHER_MODALITIES[modality]}. Only MRI can be segmented.")
    if _is_ct(sample):
        finding = f"The scan given as {title} is a CT, going by its values."
        notes.append(refuse_unless(force, finding, "Only MRI can be segmented."))
    if not tells_sides(whole):
        notes.append(Caution(f"The header of {title} does not say which way it lies. Left and right are unknown."))
    backgrounds = _backgrounds(raw, sample)
    tissue = raw != backgrounds[0] if backgrounds and np.isfinite(sample).all() else _differs(raw, backgrounds)
    _refuse_lost_region(raw, sample, backgrounds, title)
    if not tissue.any():
        raise InputError(f"The {title} scan is empty: every voxel is the same or NaN.")
    upright = volume.cropped(bounding_box(tissue, np.ceil(4 / np.array(whole.spacing[::-1])))).upright()
    grid, cropped = upright.grid, upright.voxels.copy()
    for padding in backgrounds[1:]:
        cropped[cropped == padding] = backgrounds[0]
    if backgrounds and backgrounds[0] != 0:
        cropped = cropped - float(backgrounds[0])
    voxels = cropped.astype(np.float32, copy=False)
    lost = ~np.isfinite(voxels)
    voxels[lost] = 0
    sampling = _sampling(grid)
    if len(np.unique(voxels[sampling])) < _FEWEST_LEVELS:
        raise InputError(f"The {title} scan is constant or has only a few values. Is it a mask or a label image?")
    _clear_ringing(voxels, voxels[sampling])
    notes += _mend(voxels, lost, title) if lost.any() else ()
    stripped = _is_stripped(voxels, grid)
    if stripped and _hole_share(voxels) > _MOST_HOLE_SHARE:
        finding = f"The {title} scan is riddled with empty voxels, which may have been NaN."
        notes.append(refuse_unless(force, finding, "Export it again."))
    return Scan(voxels, grid, name, whole, stripped, tuple(notes))


def _sampling(grid: Grid) -> tuple[slice, ...]:
    return tuple(slice(None, None, max(round(_SAMPLE_MM / step), 1)) for step in grid.spacing[::-1])


def _backgrounds(raw: Array, sample: Array) -> list[Any]:
    """Corner values that fill much of the image, commonest first. Padding can add a second to the scan's own."""
    corners = np.unique(raw[np.ix_(*[[0, -1]] * 3)])
    shares = {value: np.mean(sample == value) for value in corners[np.isfinite(corners)]}
    return sorted((value for value, share in shares.items() if share > 0.05), key=lambda value: -shares[value])


def _differs(raw: Array, backgrounds: list[Any]) -> Mask:
    tissue = np.isfinite(raw)
    for value in backgrounds:
        tissue &= raw != value
    return tissue


def _refuse_lost_region(raw: Array, sample: Array, backgrounds: list[Any], title: str) -> None:
    """NaN that stands for background reaches the image's faces. If none does, all of it is lost tissue."""
    lost = ~np.isfinite(sample)
    if lost.any() and all(np.isfinite(raw.take([0, -1], axis)).all() for axis in range(3)):
        _refuse_nan(share_of(lost | _differs(sample, backgrounds), lost), title)


def _refuse_nan(share: float, title: str) -> None:
    if share > _MOST_NAN_SHARE:
        raise InputError(f"{share:.0%} of the {title} scan's voxels in the head are NaN or infinite. Export it again.")


def _is_ct(sample: Array) -> bool:
    """Soft tissue in a narrow peak 1,000 units above air, at the Hounsfield values or stored with 1,024 added."""
    values = sample[np.isfinite(sample)].astype(np.float32)
    for shift in (0, 1024):
        body = values[values > shift - 300] - shift
        if len(body) and np.mean(abs(values - shift + 1000) < 60) > 0.05:
            soft, bone = np.mean((body > 10) & (body < 70)), np.mean(body > 400)
            if soft > 0.3 and (shift == 0 or (bone > 0.05 and soft > 4 * np.mean((body > 70) & (body < 250)))):
                return True
    return False


def _clear_ringing(voxels: Floats, sample: Floats) -> None:
    """Spline and sinc interpolation leave faint ripples in a background that was constant."""
    sizes = np.abs(sample[sample != 0])
    scale = np.percentile(sizes, 98)
    if np.mean(sizes < 3e-4 * scale) > 0.03:
        voxels[~fill_holes(np.abs(voxels) > 0.05 * scale)] = 0


def _mend(voxels: Floats, lost: Mask, title: str) -> tuple[str, ...]:
    """NaN outside the brain is background. A little inside it takes the mean of its neighbours."""
    tissue = voxels != 0
    holes = lost & fill_holes(close(tissue))
    _refuse_nan(share_of(tissue | holes, holes), title)
    # Closing also reaches into the clefts of a brain's outline, which are background.
    holes &= fill_holes(tissue)
    if not holes.any():
        return ()
    weights = ndimage.uniform_filter(tissue.astype(np.float32))[holes]
    voxels[holes] = np.where(weights > 0.01, ndimage.uniform_filter(voxels)[holes] / np.maximum(weights, 0.01), 0)
    return (f"{np.count_nonzero(holes)} NaN or infinite voxels of {title} were filled in.",)


def _hole_share(voxels: Floats) -> float:
    tissue = voxels[:: max(len(voxels) // 12, 1)] != 0
    return share_of(tissue[..., :-2] & tissue[..., 2:], ~tissue[..., 1:-1])


def _is_stripped(voxels: Floats, grid: Grid) -> bool:
    """A head whose air is zero can be as small as a brain, but has dark bone under a brighter scalp."""
    sample = voxels[_sampling(grid)]
    tissue = fill_holes(close(sample != 0))
    if tissue.mean() > 0.9 or tissue.mean() * voxels.size * grid.voxel_ml > _LARGEST_BRAIN_ML:
        return False
    values = sample[sample != 0]
    # Darkness has no meaning once values are centred on zero.
    if np.mean(values < 0) > 0.1:
        return True
    profile = _inward_profile(voxels, grid) / np.median(values)
    fall = np.maximum.accumulate(profile) - profile
    # Stripping may leave dura with fluid under it, so near the surface only the darkest of layers counts.
    return not (profile[7:].min() < _BONE or np.any((profile < _BONE / 3) & (fall > 0.5)))


def _inward_profile(voxels: Floats, grid: Grid) -> Floats:
    """The median signal at each millimetre under the sides and the back, near the middle."""
    profiles = []
    for axis, step in ((2, 1), (2, -1), (1, -1)):
        lines = np.moveaxis(voxels, axis, -1)[..., ::step]
        rows, columns = (np.linspace(0.35 * length, 0.7 * length, 12).astype(int) for length in lines.shape[:2])
        lines = lines[np.ix_(rows, columns)].reshape(-1, lines.shape[-1])
        lines = lines[lines.any(axis=1)]
        depths = (lines != 0).argmax(axis=1)[:, None] + (np.arange(20) / grid.spacing[2 - axis]).astype(int)
        profiles.append(np.take_along_axis(lines, np.minimum(depths, lines.shape[-1] - 1), axis=1))
    pooled = np.concatenate(profiles)
    return np.median(pooled, axis=0) if len(pooled) else np.zeros(20, np.float32)
