"""Examples for fitting the growth weights: distorted copies of patients, and drawn lesions. All on a 2 mm grid."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

SPACING = 2.0


def smooth_noise(shape, cell, rng):
    """A random field of about unit deviation that varies over `cell` voxels."""
    field = rng.standard_normal([length // cell + 3 for length in shape]).astype(np.float32)
    for axis, length in enumerate(shape):
        weights = np.exp(-(((np.arange(length)[:, None] / cell + 1 - np.arange(field.shape[axis])) / 0.8) ** 2))
        field = np.moveaxis(np.tensordot(weights.astype(np.float32), field, (1, axis)), 0, axis)
    return field / field.std()


def distorted(scans, truth, rng):
    """Turn and scale a patient at 1 mm, and often pinch the tumour smaller, since small ones are rare in the data."""
    shape = np.array(truth.shape) // 2 + 12
    middle = np.array(truth.shape) / 2
    turn = (
        Rotation.from_rotvec(rng.normal(0, 0.08, 3)).as_matrix() * rng.uniform(0.95, 1.15) * [1, 1, rng.choice([-1, 1])]
    )
    places = ((np.indices(shape).reshape(3, -1).T - shape / 2) * SPACING @ turn.T + middle).astype(np.float32)
    if rng.random() < 0.4:
        centre = np.argwhere(truth[::2, ::2, ::2]).mean(axis=0) * 2
        distance = np.linalg.norm(places - centre, axis=1, keepdims=True)
        places = centre + (places - centre) * (1 + rng.uniform(0.3, 1.1) * np.exp(-((distance / 30) ** 2)))

    def sample(volume):
        averaged = ndimage.uniform_filter(volume.astype(np.float32), 2)
        return np.where(sample_brain, averaged.take(nearest), 0).reshape(shape)

    nearest = np.ravel_multi_index(np.rint(places.T).astype(int), truth.shape, mode="clip")
    sample_brain = ndimage.maximum_filter(scans[0] != 0, 2).take(nearest)
    channels = []
    for scan in map(sample, scans):
        scan = np.maximum(scan / np.median(scan[scan != 0]), 0) ** rng.uniform(0.75, 1.3)
        channels.append(scan * np.exp(rng.uniform(0, 0.06) * smooth_noise(shape, 30, rng)))
    return channels, sample(truth)


def with_cyst(flair, core, rng):
    """Darken the middle of the core. Fluid that FLAIR suppresses is common in practice and rare in the data."""
    middle = ndimage.uniform_filter(core.astype(np.float32), 7)
    return flair * (1 - rng.uniform(0.4, 0.8) * np.clip((middle - 0.75) * 4, 0, 1))


def with_scalp(channels, rng):
    """Dark bone, marrow and a bright scalp around a stripped brain."""
    shape = channels[0].shape
    gap = SPACING * ndimage.distance_transform_edt(~ndimage.binary_fill_holes(channels[0] > 0.25))
    bone = rng.uniform(3, 8) + 1.2 * smooth_noise(shape, 8, rng)
    skin = bone + rng.uniform(4, 8)
    dressed = []
    for channel in channels:
        fat = rng.uniform(0.8, 3) * np.exp(0.25 * smooth_noise(shape, 4, rng))
        marrow = rng.uniform(0.15, 0.6) * np.exp(0.5 * smooth_noise(shape, 3, rng))
        shell = ndimage.gaussian_filter(np.select([gap <= bone, gap <= skin], [marrow, fat]), 0.5)
        dressed.append(np.abs(np.where(gap > 0, shell, channel) + rng.normal(0, 0.015, shape)))
    return dressed


def lesion_at(centre, radius, shape, rng):
    """Millimetres below the surface of a lumpy ellipsoid."""
    offsets = (np.indices(shape, np.float32).T - centre).T * SPACING
    distance = np.sqrt(((offsets.T * np.exp(rng.normal(0, 0.2, 3))) ** 2).sum(axis=-1)).T
    return radius * (1 + rng.choice([0, 0.06, 0.12]) * smooth_noise(shape, 6, rng)) - distance


def with_drawn_lesion(channel, depth, rng, kinds=("bright", "dark", "ring", "ring", "mottled")):
    """Paint a lesion into tissue whose intensity is about 1; also the fraction of each voxel that it fills."""
    kind = rng.choice(kinds)
    bright, dark = 1 + rng.uniform(0.35, 1.6), rng.uniform(0.15, 0.65)
    level = np.full(channel.shape, dark if kind == "dark" else bright)
    if kind == "ring":
        centre = np.clip((depth - rng.uniform(2, max(0.5 * depth.max(), 2.5))) / SPACING + 0.5, 0, 1)
        level += centre * (rng.uniform(0.15, 1) - bright)
    mottle = rng.uniform(0.15, 0.4) if kind == "mottled" else rng.choice([0, 0, 0.08])
    level += mottle * np.abs(level - 1) * smooth_noise(channel.shape, int(rng.integers(2, 5)), rng)
    filled = np.clip(depth / SPACING + 0.5, 0, 1)
    return channel + filled * (level - channel), filled


def drawn(rng):
    """A lesion in a plain head, or in no head at all, as in phantoms and tightly cropped scans."""
    shape = tuple(rng.integers(56, 76, 3))
    middle = np.array(shape) / 2
    head = np.linalg.norm((np.indices(shape).T - middle) / middle, axis=-1).T / rng.uniform(0.7, 0.92)
    has_head = rng.random() < 0.65
    tissue = 1 + rng.choice([0, 0, 0.04, 0.1]) * np.tanh(2 * smooth_noise(shape, 4, rng))
    radius = rng.uniform(7, 32)
    centre = middle + rng.uniform(-1, 1, 3) * max(18 - radius / 2, 2)
    depth = lesion_at(centre, radius, shape, rng)
    for _ in range(rng.integers(0, 4)):  # Ventricles and other lesions, which are not wanted.
        other = lesion_at(middle + rng.uniform(-18, 18, 3), rng.uniform(6, 16), shape, rng)
        tissue = with_drawn_lesion(tissue, np.minimum(other, -depth - 5), rng, ("bright", "dark"))[0]
    if rng.random() < 0.4:  # A vessel that touches the lesion.
        offsets = np.indices(shape).T - centre - rng.normal(0, radius / 6, 3)
        course = Rotation.random(rng=rng).apply([1, 0, 0])
        tube = rng.uniform(1, 2.5) - SPACING * np.linalg.norm(np.cross(offsets, course), axis=-1).T
        tissue = with_drawn_lesion(tissue, tube, rng, ("bright",))[0]
    painted, truth = with_drawn_lesion(tissue, depth, rng)
    channels = [painted, with_drawn_lesion(tissue, depth, rng)[0]] if rng.random() < 0.15 else [painted]
    noise = rng.choice([0, 0.005, 0.015, 0.04])
    channels = [channel + rng.normal(0, noise, shape) for channel in channels]
    if has_head:
        channels, truth = [channel * (head < 1) for channel in channels], truth * (head < 1)
        if rng.random() < 0.5:
            channels = with_scalp(channels, rng)
    return channels, truth


def implanted(channel, tumour, rng):
    """A drawn lesion in a real brain, away from its own tumour and often against the skull, as meningiomas are."""
    brain = channel > 0.2
    free = np.argwhere(ndimage.binary_erosion(brain, iterations=3) & (ndimage.uniform_filter(tumour, 25) < 1e-3))
    depth = lesion_at(free[rng.integers(len(free))], rng.uniform(5, 20), channel.shape, rng)
    painted, truth = with_drawn_lesion(channel, np.where(brain, depth, -9), rng)
    return [painted + truth * rng.normal(0, 0.04, channel.shape)], truth


def sliced(channels, truth, rng):
    """Leave thin, or make thick slices, or keep one slice. Returns the spacing too."""
    choice, spacing = rng.random(), np.full(3, SPACING)
    if choice < 0.12:
        factor = int(rng.integers(2, 4))
        spacing[0] *= factor
        *channels, truth = [ndimage.uniform_filter1d(volume, factor, 0)[::factor] for volume in (*channels, truth)]
    return channels, truth, spacing


def one_slice(channels, truth, rng):
    areas = truth.sum(axis=(1, 2))
    chosen = rng.choice(np.flatnonzero(areas >= 0.5 * areas.max()))
    return [channel[[chosen]] for channel in channels], truth[[chosen]], np.full(3, SPACING)
