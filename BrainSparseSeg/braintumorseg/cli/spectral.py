"""`braintumorseg spectral`"""

from argparse import ArgumentParser, Namespace
from dataclasses import fields, replace

from braintumorseg.cli.common import add_json_option, check_outputs, print_rows, report_progress
from braintumorseg.fiedler.outline import spectral
from braintumorseg.fiedler.settings import PICKS, ClusterSettings
from braintumorseg.images.writing import write_image
from braintumorseg.labels.classes import TUMOUR

_POINTS = {
    "--inside": "a point in the tumour, in RAS millimetres as Slicer shows them; the first is the seed",
    "--outside": "a point that is not tumour",
    "--add-cluster": "add the whole cluster at this point",
    "--remove-cluster": "remove the whole cluster at this point",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("image", help="one volume of any sequence, with or without skull")
    parser.add_argument("-o", "--output", required=True, metavar="LABELS", help=".nii[.gz], .nrrd, .mha or .seg.nrrd")
    for flag, meaning in _POINTS.items():
        parser.add_argument(
            flag, type=float, nargs=3, metavar=("R", "A", "S"), action="append", default=[],
            required=flag == "--inside", help=f"{meaning} (repeatable)",
        )  # fmt: skip
    parser.add_argument(
        "--roi", type=float, nargs=6, metavar=tuple("RASRAS"), help="two opposite corners of a box to stay in"
    )
    parser.add_argument(
        "--channel", action="append", default=[], metavar="IMAGE", help="a further aligned sequence (repeatable)"
    )
    parser.add_argument("--looseness", type=float, default=0.0, help="from -1 (tight) to 1 (loose); default 0")
    parser.add_argument(
        "--pick",
        choices=PICKS,
        default=PICKS[0],
        help="cut the tumour out (default), or take clusters",
    )
    parser.add_argument("--clusters", metavar="FILE", help="also write the cluster map")
    add_json_option(parser)

    usual, group = ClusterSettings(), parser.add_argument_group("clustering")
    group.add_argument(
        "--paper", action="store_true", help="start from the paper's settings; add --pick cluster for its pick"
    )
    group.add_argument("--dif-pixels", type=float, metavar="N", help=f"the step that ends a run ({usual.dif_pixels:g})")
    group.add_argument(
        "--dif-clusters", type=float, metavar="N", help=f"clusters this alike merge ({usual.dif_clusters:g})"
    )
    group.add_argument("--window", type=int, metavar="N", help=f"a window's side, in voxels ({usual.window})")
    group.add_argument("--radius", type=float, metavar="N", help=f"voxels this near are joined ({usual.radius:g})")
    group.add_argument(
        "--tissue-spread", type=float, metavar="N", help=f"the scale of both differences ({usual.tissue_spread:g})"
    )
    group.add_argument("--slice-wise", action="store_true", default=None, help="windows within slices")
    group.add_argument(
        "--resolution-mm",
        type=float,
        metavar="MM",
        help=f"voxel size to cluster at; 0 is the image's ({usual.resolution_mm:g})",
    )


def run(arguments: Namespace) -> None:
    check_outputs([arguments.output, arguments.clusters], [], [arguments.image, *arguments.channel])
    given = {
        field.name: value for field in fields(ClusterSettings) if (value := getattr(arguments, field.name)) is not None
    }
    result = spectral(
        arguments.image,
        arguments.inside,
        arguments.outside,
        channels=arguments.channel,
        roi=arguments.roi and [arguments.roi[:3], arguments.roi[3:]],
        looseness=arguments.looseness,
        pick=arguments.pick,
        toggles=[(point, True) for point in arguments.add_cluster]
        + [(point, False) for point in arguments.remove_cluster],
        settings=replace(ClusterSettings.paper() if arguments.paper else ClusterSettings(), **given),
        progress=report_progress,
    )
    if arguments.clusters:
        write_image(result.clusters, arguments.clusters, result.grid)
    result.save(arguments.output)
    print_rows([{"region": TUMOUR, "volume_ml": result.volume_ml}], arguments.json)
