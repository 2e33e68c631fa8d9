"""The module's logic: the console's verbs, and the tasks behind the panel."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, ClassVar

from braintumorseg import ClusterSettings, InputError, Volume
from braintumorseg.frontend import PICKS, TUMOUR, Progress, Toggle, silent
from braintumorseg_slicer.background.memory import Forgotten
from braintumorseg_slicer.background.worker import Task, in_worker
from braintumorseg_slicer.logic import ModuleLogic
from braintumorseg_slicer.segments import create_segmentation, segmentation_grid, set_grid
from braintumorseg_slicer.settings import Node
from braintumorseg_slicer.volumes import create_volume, name_of, stamp_of, voxels_from_volume
from spectral_tumor_panel import adding, points

CHANNEL_ROLES = ("channel1", "channel2", "channel3")


@dataclass(frozen=True)
class Request:
    """Everything that decides an outline, as it was at one moment."""

    volumes: tuple[Node, ...]
    stamps: tuple[object, ...]
    options: dict[str, Any]

    @classmethod
    def of(
        cls,
        volume: Node,
        inside: Any,
        outside: Any = (),
        *,
        channels: Sequence[Node] = (),
        roi: Any = None,
        looseness: float = 0.0,
        pick: str = PICKS[0],
        toggles: Sequence[Toggle] = (),
        settings: ClusterSettings | None = None,
    ) -> "Request":
        volumes = (volume, *channels) if isinstance(channels, list | tuple) else (volume, channels)
        for node in volumes:
            if not hasattr(node, "GetIJKToRASMatrix"):
                raise InputError(f"{name_of(node)} is not a volume.")
        options = {
            "inside": points.positions(inside),
            "outside": points.positions(outside),
            "roi": points.roi_from(roi),
            "looseness": looseness,
            "pick": pick,
            "toggles": toggles,
            "settings": settings or ClusterSettings(),
        }
        return cls(volumes, tuple(map(stamp_of, volumes)), options)


class SpectralTumorSegLogic(ModuleLogic):
    defaults: ClassVar[dict[str, Any]] = {
        "looseness": 0.0,
        "plain_pick": False,
        "show_clusters": False,
        "segment_name": TUMOUR,
        "segment": "",
        **asdict(ClusterSettings()),
    }
    preloaded = ("spectral_tumor_panel.job",)

    def spectral(
        self,
        volume: Node,
        inside: Any,
        outside: Any = (),
        *,
        segmentation: Node | None = None,
        name: str = TUMOUR,
        segment: str | None = None,
        progress: Progress = silent,
        **options: Any,
    ) -> Node:
        """Add the tumour at the `inside` points as a new segment, to `segmentation` or a new one, and return that node.

        With `segment`, the name or ID of one in `segmentation`, the outline is added to that one. Points are a markups
        node or RAS millimetres. `options` are those of `braintumorseg.spectral`, with volume nodes as `channels` and,
        if wished, an ROI node as `roi`.
        """
        request = Request.of(volume, inside, outside, **options)
        return self.run(self.segment_task(request, segmentation, name, segment), progress)

    def clusters(self, volume: Node, inside: Any, *, progress: Progress = silent, **options: Any) -> Node:
        """A new label map of the clusters around the `inside` points."""
        _, image = self.run(self.ask("clusters", Request.of(volume, inside, **options), None), progress)
        return create_volume(image.image(), f"{volume.GetName()} clusters", labels=True, like=volume)

    def stored_request(self) -> Request | None:
        """From the panel's settings; None until there are a volume and an inside point."""
        stored = self.settings
        volume, inside = stored.node("volume"), points.positions(stored.node(points.INSIDE))
        if volume is None or not inside:
            return None
        channels = [node for node in dict.fromkeys(map(stored.node, CHANNEL_ROLES)) if node not in (None, volume)]
        return Request.of(
            volume,
            inside,
            stored.node(points.OUTSIDE),
            channels=channels,
            roi=stored.node("roi"),
            looseness=stored["looseness"],
            pick=PICKS[bool(stored["plain_pick"])],
            toggles=points.toggles_in(stored.node(points.TOGGLES)),
            settings=ClusterSettings(**{field.name: stored[field.name] for field in fields(ClusterSettings)}),
        )

    def ask(self, job: str, request: Request, *arguments: Any) -> Task[Any]:
        """Run a function of `job`. The voxels are sent only if the worker does not hold them already."""

        def sending(images: list[Volume] | None) -> Task[Any]:
            return in_worker(f"spectral_tumor_panel.job:{job}", request.stamps, images, request.options, *arguments)

        try:
            return (yield from sending(None))
        except Forgotten:
            return (yield from sending([voxels_from_volume(node) for node in request.volumes]))

    def segment_task(self, request: Request, segmentation: Node | None, name: str, segment: str | None) -> Task[Node]:
        if segmentation is not None and not hasattr(segmentation, "GetSegmentation"):
            raise InputError(f"{name_of(segmentation)} is not a segmentation.")
        reply = yield from self.ask("outline", request)
        if segmentation is not None and segmentation.GetScene() is None:
            segmentation = None
        if segment:
            adding.add_to_segment(segmentation, reply.image, adding.find_segment(segmentation, segment))
            return segmentation
        volume = request.volumes[0]
        segmentation = segmentation or create_segmentation(f"{volume.GetName()} tumour", like=volume)
        if segmentation_grid(segmentation) is None:
            set_grid(segmentation, reply.grid)
        adding.as_new_segment(segmentation, reply.image, name)
        return segmentation
