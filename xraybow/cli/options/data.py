"""The options of the commands that check or make data."""

from pathlib import Path

from xraybow.cli.options import shared


def add_commands(command: shared.AddCommand) -> None:
    inspect = command("inspect", "count a data set's scans and boxes, and list its problems")
    inspect.add_argument("data", type=Path, metavar="PATH")
    inspect.add_argument("--json", action="store_true", help="print JSON instead of a table")
    shared.add_unlabelled_clean(inspect)
    shared.add_output(inspect)
    shared.add_running(inspect)

    simulate = command("simulate", "write a set of simulated four-view bags")
    simulate.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")
    simulate.add_argument(
        "--train", type=shared.at_least(0), metavar="N", help="bags (default: 150)"
    )
    simulate.add_argument("--test", type=shared.at_least(0), metavar="N", help="bags (default: 80)")
    simulate.add_argument("--clean", action="store_true", help="put no threat in any bag")
    shared.add_views(simulate)
    shared.add_running(simulate)

    calibrate = command("calibrate", "fit a scanner's geometry to markers seen in every view")
    calibrate.add_argument("markers", type=Path, help="CSV with view, x_mm, y_mm, column, row")
    calibrate.add_argument(
        "--out",
        type=Path,
        default=Path("geometry.json"),
        metavar="FILE",
        help="default: %(default)s",
    )
    calibrate.add_argument(
        "--belt-axis",
        choices=["rows", "columns"],
        default="rows",
        help="the image coordinate that runs along the belt (default: %(default)s)",
    )
    calibrate.add_argument(
        "--mm-per-line",
        type=shared.positive,
        metavar="MM",
        help="belt travel per image line, if known",
    )
    calibrate.add_argument(
        "--tunnel",
        type=float,
        nargs=4,
        metavar=("X0", "Y0", "X1", "Y1"),
        help="where objects can lie, in mm (default: the markers' extent, half as large again)",
    )
