"""The two recipes: which stages a model has, and how much each is trained."""

from dataclasses import dataclass, replace

from braintumorseg.errors import InputError

LARGEST_PATCH = 7
MOST_ATOMS = 512


@dataclass(frozen=True)
class StagePlan:
    spacing: int
    views: int
    """Augmented patients that voxels are drawn from. Fixed, so memory does not grow with the data set."""
    samples: int
    hidden: tuple[int, ...] = ()
    """The read-out's layers. Empty means no context and no read-out: patches and residuals only."""
    steps: int = 0
    members: int = 1
    """With several, each leaves a group of patients out, so the next stage learns from honest mistakes."""
    patch_size: int = 0
    atoms: int = 12
    sparsity: float = 0.1
    iterations: int = 5


RECIPES = {
    "default": (
        StagePlan(4, views=300, samples=450_000, hidden=(64, 32), steps=2500, members=3),
        StagePlan(2, views=300, samples=450_000, hidden=(64, 32), steps=2000, members=3),
        StagePlan(2, views=240, samples=400_000, hidden=(64, 32), steps=2000, members=3),
        StagePlan(1, views=60, samples=360_000, hidden=(96, 48), steps=4000, patch_size=3),
    ),
    "paper": (StagePlan(1, views=60, samples=60_000, patch_size=3, atoms=32, iterations=20),),
}


def plans_for(
    recipe: str, effort: float, voxel_size: int, sparsity: float | None, atoms: int | None, patch_size: int | None
) -> list[StagePlan]:
    """The recipe's stages under the user's settings; None keeps the recipe's own."""
    if recipe not in RECIPES:
        raise InputError(f"There is no recipe '{recipe}'. Choose from {', '.join(RECIPES)}.")
    for sound, message in (
        (0 < effort <= 5, "The effort must be above 0 and at most 5."),
        (voxel_size in (1, 2), "The voxel size must be 1 or 2 mm."),
        (sparsity is None or 0 < sparsity < 1, "The sparsity weight must lie between 0 and 1."),
        (atoms is None or atoms in range(2, MOST_ATOMS + 1), f"A dictionary must have 2 to {MOST_ATOMS} atoms."),
        (patch_size in (None, *range(1, LARGEST_PATCH + 1, 2)), f"The patch size must be odd, up to {LARGEST_PATCH}."),
    ):
        if not sound:
            raise InputError(message)
    return [
        replace(
            plan,
            spacing=max(plan.spacing, voxel_size),
            views=max(round(plan.views * effort), 3),
            samples=max(round(plan.samples * min(effort, 3)), 10_000),
            steps=max(round(plan.steps * effort), 250),
            patch_size=plan.patch_size and int(patch_size or plan.patch_size),
            atoms=int(atoms or plan.atoms),
            sparsity=sparsity or plan.sparsity,
        )
        for plan in RECIPES[recipe]
    ]
