"""The paper's study of its settings, one at a time, on high-grade patients: paper_study DATA WORK CHART.svg

WORK keeps the prepared patients. To save time, a fifth of each tuning patient is segmented: ten slices in every fifty.
"""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from braintumorseg.files import write_text
from braintumorseg.images.naming import SEQUENCES
from braintumorseg.labels.classes import REGIONS
from braintumorseg.reporting import charts, svg
from braintumorseg.sparse.description import Descriptor
from braintumorseg.sparse.likelihood import ResidualLikelihood
from braintumorseg.threads import single_threaded_blas
from braintumorseg.training import recipes
from braintumorseg.training.patients import NORMAL
from braintumorseg.training.shipped import CLASSES, HIGH_GRADE, kept_example
from braintumorseg.training.split import public_cases
from Testing.benchmarks.markdown import joined, print_table
from Testing.benchmarks.patients import dice, parser_for

CHOSEN = {
    "Sparsity weight": recipes.PAPER_SPARSITY,
    "c, as a multiple of the fitted one": 1,
    "Atoms a class": recipes.PAPER_ATOMS,
    "Patch size": recipes.PAPER_PATCH,
    "Prior odds of tumour, as a multiple": 1,
    "Normalisation of the tails": recipes.PAPER_TAILS,
}
TRIED = [(0.005, 0.02, 0.1, 0.3), (0.5, 1, 2), (4, 8, 16, 32), (3, 5), (0.25, 0.5, 1, 2), (0, 0.5, 1)]
MEMBERS = np.array([[name in classes for name in CLASSES] for classes in REGIONS.values()])


def main():
    parser = parser_for(__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("chart", type=Path)
    arguments = parser.parse_args()
    training, tuning = (
        [
            partial(kept_example, *each, arguments.work)
            for each in public_cases(arguments.data, part)
            if each[0] in HIGH_GRADE
        ]
        for part in ("training", "tuning")
    )
    slabs = []
    for example in (load() for load in tuning):
        kept = np.flatnonzero(np.arange(len(example.labels)) % 50 // 10 == 2)
        slabs.append(replace(example, volumes=example.volumes[:, kept], labels=example.labels[kept]))
    samples = cache(
        lambda descriptor: recipes.patch_samples(training, descriptor, recipes.Settings("paper", effort=0.4))
    )

    @cache
    def coded(sparsity, atoms, patch, tails):
        descriptor = Descriptor(None, (), SEQUENCES, patch, 1, tails)
        dictionaries = recipes.patch_dictionaries(samples(descriptor), recipes.Settings("paper", sparsity, atoms))
        likelihood = ResidualLikelihood(descriptor, None, dictionaries)
        return dictionaries.priors, [likelihood.code(slab.study(SEQUENCES)[0], CLASSES) for slab in slabs]

    @cache
    def scores(sparsity, c, atoms, patch, odds, tails):
        priors, studies = coded(sparsity, atoms, patch, tails)
        found = []
        for slab, study in zip(slabs, studies, strict=True):
            prior = np.exp(priors - priors.max())[:, None]
            weights = (study.probabilities / prior) ** c * prior * np.where(MEMBERS[0], odds, 1)[:, None]
            labels = replace(study, probabilities=(weights / weights.sum(axis=0)).astype(np.float32)).solve(1)
            inside = ~(slab.allowed & ~MEMBERS[:, None]).any(axis=-1)
            found.append(
                [
                    dice(own[labels], true[slab.labels] & (slab.labels > NORMAL))
                    for own, true in zip(MEMBERS, inside, strict=True)
                ]
            )
        return np.mean(found, axis=0)

    panels, rows = [], []
    for name, values in zip(CHOSEN, TRIED, strict=True):
        curve = {value: scores(*(CHOSEN | {name: value}).values()) for value in values}
        rows += [[name, value, joined(own)] for value, own in curve.items()]
        print_table([name, "Mean Dice"], [row[1:] for row in rows[-len(values) :]])
        series = {region: {f"{value:g}": own[at] for value, own in curve.items()} for at, region in enumerate(REGIONS)}
        panels.append((name, series))
    write_text(arguments.chart, chart(panels).file())


def chart(panels):
    styles, parts, (width, height) = svg.styles_of(list(REGIONS)), [], (170, 118)
    for at, (name, series) in enumerate(panels):
        left, top = at % 3 * width + 36, at // 3 * height + 6
        y = charts.Axis.over("Mean Dice" * (at % 3 == 0), [0.3, 0.75], 5).between(top + 80, top)
        x = charts.Axis(name, dict(enumerate(series["whole"]))).between(left, left + 125)
        parts += [*x.below(top, top + 80), *y.beside(left, left + 125)]
        for region, own in series.items():
            points = [(x(place), y(value)) for place, value in enumerate(own.values())]
            parts.append(svg.path("M" + "L".join(f"{a:.1f} {b:.1f}" for a, b in points), styles[region].colour, 1))
            parts += [
                svg.marker(*point, styles[region], f"{value:.3f}")
                for point, value in zip(points, own.values(), strict=True)
            ]
    key, bottom = svg.legend(styles, 36, 3 * width, 2 * height)
    return svg.Drawing(3 * width, bottom, parts + key, "Dice of the paper's recipe as each setting varies")


if __name__ == "__main__":
    with single_threaded_blas():
        main()
