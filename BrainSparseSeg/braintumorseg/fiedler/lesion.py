"""One clicked lesion: the features around it, its cut, and what further points make of that."""

from collections.abc import Sequence
from functools import cache, cached_property, lru_cache

import numpy as np

from braintumorseg.fiedler import features as learned
from braintumorseg.fiedler.cut import cut_scores
from braintumorseg.fiedler.features import ARCHITECTURE, FEATURES, STRUCTURE, SUREST, TO_CLICK, VOXEL_MM
from braintumorseg.fiedler.view import View
from braintumorseg.geometry.arrays import Box, Floats, Indices, Mask, Points
from braintumorseg.geometry.boxes import bounding_box, box_at, scaled, start_of, whole_box
from braintumorseg.geometry.filters import block_means, blur, upsample
from braintumorseg.geometry.morphology import components_at, dilate
from braintumorseg.geometry.volume import Volume
from braintumorseg.network.architecture import CONTEXT_STEP
from braintumorseg.network.lattice import Lattice
from braintumorseg.network.network import Network, compressed, scattered
from braintumorseg.preparation.learned import learned as shipped

_REACH_MM = 96.0
# Features are worked out where the network's first look gives these log odds, and in a margin for further points.
_SUSPECT, _MARGIN = -3.0, 2
# A point's effect ends where it falls to this, even if something alike lies beyond.
_LEAST_EFFECT = 0.02
_POINTS_KEPT = 32
# An outside point this deep in the outline removes what is of like brightness, to this multiple of its depth.
_DEEP_MM, _LOBE_REACH, _LIKE, _LOBE_STRENGTH = 6.0, 1.8, 0.3, 1.5

Voxel = tuple[int, ...]


@cache
def shipped_network() -> Network:
    """The one that serves every sequence."""
    weights = dict(shipped("similarities"))
    if tuple(weights.pop("features")) != FEATURES:
        raise ValueError("The weights were fitted for other features.")
    return Network(ARCHITECTURE, weights)


class Lesion:
    """Arrays are (z, y, x) on `grid`, a box around the lesion. Places are (x, y, z) millimetres in the view."""

    def __init__(self, view: View, channel: int, click: Points) -> None:
        around = view.grid_around(click, _REACH_MM, VOXEL_MM)
        at = around.lps_to_index(click)[::-1]
        image, active = compressed(view.image(channel, around)), view.tissue(around.binned(2))
        halved, on_halved = block_means(image), np.clip(np.round((at - 0.5) / 2), 0, np.array(active.shape) - 1)
        active[*on_halved.astype(int)] = True
        distance = 2 * VOXEL_MM * _distances(active.shape, (at - 0.5) / 2)
        hints = learned.click_hints(halved, active.astype(np.float32), distance, float(halved[*on_halved.astype(int)]))
        encoding = shipped_network().look_at(image[None], np.stack(hints), active)

        first_look, cell = scattered(encoding.coarse, -np.inf)[TO_CLICK], tuple(on_halved.astype(int) // 2)
        suspects = first_look > _SUSPECT
        suspects[cell] = True
        near = dilate(components_at(suspects, [cell], 26), _MARGIN)
        chosen, box = near & np.isfinite(first_look), bounding_box(near)
        self._features = encoding.detail(chosen).rows
        self._structure = np.ascontiguousarray(self._features[:, STRUCTURE].T)
        # A rim of one cell keeps every voxel's neighbours within the arrays.
        cells = np.pad(chosen[box], 1)
        self.grid = around.cropped(scaled(box_at(start_of(box) - 1, cells.shape), CONTEXT_STEP))
        self._image = Volume(image, around)
        self._flat = Lattice.of(cells).finer.finer.flat
        self.score = self._dense(cut_scores(self._features, self._flat, self.grid.shape), -SUREST)
        """Above 0 within the outline that the click alone gives."""
        # Effects fade towards the margin's edge, so that none ends in a straight line.
        self._fade = np.clip(4 * blur(np.pad(near[box], 1, "edge").astype(np.float32), 0.8) - 2, 0, 1)
        self._point = lru_cache(_POINTS_KEPT)(self._worked_out)

    def reaches(self, place: Points) -> bool:
        """Whether a point there can correct this lesion. One farther off is in another."""
        voxel = self._voxel_at(place)
        return voxel is not None and bool(self._fade[tuple(at // CONTEXT_STEP for at in voxel)] > 0.9)

    def outline(
        self, inside: Sequence[Points], outside: Sequence[Points], level: float, allowed: Mask | None
    ) -> Floats:
        """Above 0 within the outline. The first inside place is the click, and a higher `level` is tighter."""
        wanted, unwanted = ([*filter(None, map(self._voxel_at, places))] for places in (inside, outside))
        points = [self._point(voxel, True) for voxel in wanted[1:]] + [self._point(voxel, False) for voxel in unwanted]
        score = learned.constrained(self.score, [point for point in points if point]) - np.float32(level)
        if allowed is not None:
            score[~allowed] = -SUREST
        for voxel in wanted:
            score[voxel] = max(score[voxel], 2)
        for voxel in unwanted:
            score[voxel] = min(score[voxel], -2)
        box = bounding_box(score > 0, 1)
        solid = _solid(score[box] > 0, _within(wanted, box), _within(unwanted, box))
        # Only as far past 0 as is needed, so that a score that rises here never makes the result fall.
        np.maximum(score[box], 0.1, out=score[box], where=solid)
        np.minimum(score[box], -0.1, out=score[box], where=~solid)
        return np.clip(score, -SUREST, SUREST, out=score)

    def _worked_out(self, voxel: Voxel, inside: bool) -> tuple[bool, float, Floats] | None:
        rows = np.flatnonzero(self._flat == np.ravel_multi_index(voxel, self.grid.shape))
        if not len(rows):
            return None
        own, distance = self._features[rows[0]], VOXEL_MM * _distances(self.grid.shape, np.array(voxel))
        effect = self._dense(learned.point_effect(self._structure, own, distance.take(self._flat), inside), 0)
        strength = float(learned.point_strength(self.score[voxel], own, inside))
        if not inside and self.score[voxel] > 0:
            effect = np.maximum(effect, self._lobe(voxel, distance))
            strength = max(strength, _LOBE_STRENGTH * self.score[voxel])
        effect *= upsample(self._fade, CONTEXT_STEP, whole_box(self.grid.shape))
        effect = (effect - _LEAST_EFFECT) / np.float32(1 - _LEAST_EFFECT)
        effect *= components_at(effect > 0, [voxel], 26)
        return inside, strength, effect

    def _lobe(self, voxel: Voxel, distance: Floats) -> Floats:
        """From 0 to 1. The network trusts its outline, but all from an outside point to the edge must be wrong."""
        depth = float(distance[self.score <= 0].min())
        like = np.clip(1.5 - np.abs(self._smoothed - self._smoothed[voxel]) / _LIKE, 0, 1)
        return like * np.clip(_LOBE_REACH - distance / depth, 0, 0.4) / 0.4 * min(depth / _DEEP_MM, 1) ** 2

    @cached_property
    def _smoothed(self) -> Floats:
        return blur(self._image.on(self.grid), 0.6)

    def _dense(self, values: Floats, outside: float) -> Floats:
        volume = np.full(self.grid.shape, outside, np.float32)
        volume.ravel()[self._flat] = values
        return volume

    def _voxel_at(self, place: Points) -> Voxel | None:
        index = self.grid.lps_to_index(place)
        return tuple(np.round(index)[::-1].astype(int).tolist()) if self.grid.holds(index * (1 + 1e-9)) else None


def _distances(shape: Sequence[int], place: Points | Indices) -> Floats:
    z, y, x = ((np.arange(length, dtype=np.float32) - float(at)) ** 2 for length, at in zip(shape, place, strict=True))
    return np.sqrt(z[:, None, None] + y[:, None] + x)


def _within(voxels: Sequence[Voxel], box: Box) -> list[Voxel]:
    inside = [voxel for voxel in voxels if all(s.start <= at < s.stop for at, s in zip(voxel, box, strict=True))]
    return [tuple(voxel - start_of(box)) for voxel in inside]


def _solid(mask: Mask, inside: Sequence[Voxel], outside: Sequence[Voxel]) -> Mask:
    """The pieces that hold an inside point, with their holes filled unless these hold an outside point."""
    gaps = ~np.pad(components_at(mask, inside, 26), 1)
    return ~components_at(gaps, [(0, 0, 0), *(tuple(np.add(voxel, 1)) for voxel in outside)], 6)[1:-1, 1:-1, 1:-1]
