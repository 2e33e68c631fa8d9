"""What a user can set. Free of heavy imports, since the panel reads the defaults at start-up."""

from dataclasses import dataclass

from braintumorseg.errors import InputError

# As in a typical 8-bit scan.
TISSUE_SPREAD = 20.0

PICKS = ("grow", "cluster")


@dataclass(frozen=True)
class ClusterSettings:
    """The settings of the paper's windowed clustering."""

    dif_pixels: float = 8.0
    """Neighbours along the sorted Fiedler vector that differ by more than this belong to different runs."""
    dif_clusters: float = 12.0
    """Touching clusters merge while their means differ by less than this."""
    window: int = 4
    """A window's side, in steps of the finest spacing."""
    radius: float = 1.0
    """Voxels this near, in steps of the finest spacing, are joined. Face neighbours always are."""
    slice_wise: bool = False
    resolution_mm: float = 2.0
    """Finer voxels are averaged to about this size before clustering; 0 clusters the voxels as they are."""
    tissue_spread: float = TISSUE_SPREAD
    """The intensity scale of the two differences: the tissue's interquartile range / 1.35 counts as this."""

    @classmethod
    def paper(cls) -> "ClusterSettings":
        """The values of Archip, Jolesz and Warfield (2007), on the intensity scale that suited them best."""
        return cls(5.0, 50.0, window=10, radius=1.5, slice_wise=True, resolution_mm=0.0, tissue_spread=45.0)

    def __post_init__(self) -> None:
        require_within("DifPixels", self.dif_pixels, 0, 1000)
        require_within("DifClusters", self.dif_clusters, 0, 1000)
        require_within("The radius", self.radius, 1, 3)
        require_within("The resolution", self.resolution_mm, 0, 5)
        require_within("The tissue's spread", self.tissue_spread, 1, 1000)
        if self.slice_wise:
            require_within("A slice-wise window", self.window, 2, 20)
        else:
            require_within("A 3-D window", self.window, 2, 8)
        if self.window != int(self.window):
            raise InputError(f"The window must be a whole number of voxels, not {self.window}.")


def require_within(name: str, value: float, lowest: float, highest: float) -> None:
    """Refuse a setting outside its range."""
    if not lowest <= value <= highest:
        raise InputError(f"{name} must be from {lowest} to {highest}, not {value}.")
