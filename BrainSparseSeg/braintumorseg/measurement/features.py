"""Shape and first-order intensity features, as the Image Biomarker Standardisation Initiative defines and names them.

Zwanenburg et al., Radiology 295(2), 2020. Lengths are millimetres. Nothing is resampled, filtered or normalised.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist

from braintumorseg.geometry.arrays import Array, Mask
from braintumorseg.geometry.boxes import bounding_box, widened
from braintumorseg.geometry.grid import Grid
from braintumorseg.geometry.mesh import Mesh
from braintumorseg.geometry.volume import Volume
from braintumorseg.measurement.tumour import Tumour
from braintumorseg.tables import Row


def feature_tables(tumour: Tumour, scans: Mapping[str, Volume]) -> dict[str, list[Row]]:
    """ "shape" by region, and "intensity" by region and sequence, in each scan's own voxels. The scans are aligned."""
    shape, intensity = [], []
    for region, classes in tumour.regions.items():
        if not (mask := tumour.mask(classes)).any():
            continue
        inside = Volume(mask, tumour.grid).cropped(bounding_box(mask))
        shape.append({"region": region} | shape_features(inside.voxels, inside.grid))
        for sequence, scan in scans.items():
            part = scan.cropped(widened(scan.grid.covering(inside.grid), 0, scan.grid.shape))
            values = part.voxels[inside.on(part.grid, nearest=True)] if part.voxels.size else np.zeros(0)
            values = values[np.isfinite(values)]
            row = {"region": region, "sequence": sequence, "voxels": len(values)}
            intensity.append(row | intensity_features(values) if len(values) else row)
    return {"shape": shape, "intensity": intensity}


def shape_features(mask: Mask, grid: Grid) -> Row:
    """Of a (z, y, x) mask that is not empty. An axis of no length gives no ratio."""
    grid = replace(grid, origin=(0.0, 0.0, 0.0))
    mesh, points = Mesh.of(mask, grid), grid.index_to_lps(np.argwhere(mask)[:, ::-1])
    volume, area, hull = mesh.volume, mesh.area, ConvexHull(mesh.vertices)
    sphericity = (36 * np.pi * volume**2) ** (1 / 3) / area
    variances = np.linalg.eigvalsh(np.cov(points.T)).clip(0) if len(points) > 1 else np.zeros(3)
    least, minor, major = (4 * np.sqrt(variances)).tolist()
    return {
        "morph_volume": volume,
        "morph_vol_approx": len(points) * grid.voxel_ml * 1000,
        "morph_area_mesh": area,
        "morph_av": area / volume,
        "morph_comp_1": volume / (np.pi * area**3) ** 0.5,
        "morph_comp_2": sphericity**3,
        "morph_sph_dispr": 1 / sphericity,
        "morph_sphericity": sphericity,
        "morph_asphericity": 1 / sphericity - 1,
        "morph_diam": float(pdist(mesh.vertices[hull.vertices]).max()),
        "morph_pca_maj_axis": major,
        "morph_pca_min_axis": minor,
        "morph_pca_least_axis": least,
        "morph_pca_elongation": minor / major if major else None,
        "morph_pca_flatness": least / major if major else None,
        "morph_vol_dens_conv_hull": volume / hull.volume,
        "morph_area_dens_conv_hull": area / hull.area,
    }


def intensity_features(values: Array) -> Row:
    """Of at least one intensity. The kurtosis is the excess."""
    values = values.astype(float)
    lowest, p10, p25, median, p75, p90, highest = np.percentile(values, [0, 10, 25, 50, 75, 90, 100]).tolist()
    mean, variance, energy = float(values.mean()), float(values.var()), float(values @ values)
    standard = (values - mean) / (variance**0.5 or 1)
    robust, squares = values[(values >= p10) & (values <= p90)], standard * standard
    return {
        "stat_mean": mean,
        "stat_var": variance,
        "stat_skew": float(np.mean(squares * standard)),
        "stat_kurt": float(np.mean(squares * squares)) - 3 if variance else 0.0,
        "stat_median": median,
        "stat_min": lowest,
        "stat_p10": p10,
        "stat_p90": p90,
        "stat_max": highest,
        "stat_iqr": p75 - p25,
        "stat_range": highest - lowest,
        "stat_mad": float(np.abs(values - mean).mean()),
        "stat_rmad": float(np.abs(robust - robust.mean()).mean()) if len(robust) else None,
        "stat_medad": float(np.abs(values - median).mean()),
        "stat_cov": variance**0.5 / mean if mean else None,
        "stat_qcod": (p75 - p25) / (p75 + p25) if p75 + p25 else None,
        "stat_energy": energy,
        "stat_rms": (energy / len(values)) ** 0.5,
    }
