"""The `slap` command's arguments."""

import argparse
from pathlib import Path

from slap_ros import __version__
from slap_ros.core.launch_plan import ARGUMENTS


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="slap", description="An object detector that gets better from its own camera."
    )
    parser.add_argument("--version", action="version", version=__version__)
    subcommands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    stored = argparse.ArgumentParser(add_help=False)
    stored.add_argument(
        "--workdir",
        type=Path,
        required=True,
        metavar="DIR",
        help="the folder for frames and versions",
    )
    sliced = argparse.ArgumentParser(add_help=False)
    sliced.add_argument(
        "--frames",
        default="",
        metavar="A:B",
        help="only these frames of each source, as a Python slice",
    )
    reading = argparse.ArgumentParser(add_help=False, parents=[sliced])
    reading.add_argument("--topic", default="", help="the image topic, in a bag that has several")
    configured = argparse.ArgumentParser(add_help=False)
    configured.add_argument("--config", type=Path, metavar="YAML", help="a file of settings")
    configured.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="one setting; may be given several times",
    )
    tuned = argparse.ArgumentParser(add_help=False, parents=[configured])
    tuned.add_argument("--seed", type=int, metavar="N", help="the same seed gives the same result")

    launch = subcommands.add_parser(
        "launch",
        help="start the nodes, where there is no `ros2 launch`",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="\n".join(
            f"  {n + ':=' + a.default:24}{a.description}" for n, a in ARGUMENTS.items()
        ),
    )
    launch.add_argument("arguments", nargs="*", metavar="NAME:=VALUE")

    replay = subcommands.add_parser(
        "replay",
        parents=[stored, reading, tuned],
        help="learn from recordings, with no ROS, and report",
    )
    replay.add_argument(
        "sources", nargs="+", type=Path, metavar="SOURCE", help="bag, video or folder"
    )
    replay.add_argument("--resume", action="store_true", help="go on from the run in the folder")
    replay.add_argument(
        "--eval-source",
        type=Path,
        metavar="SOURCE",
        help="report on this recording, not on the validation set",
    )
    replay.add_argument(
        "--labels",
        type=Path,
        metavar="COCO.json",
        help="your own labels, to add the true AP to the report",
    )

    compare = subcommands.add_parser("compare", help="compare the results of several work folders")
    compare.add_argument("workdirs", nargs="+", type=Path, metavar="DIR")

    detect = subcommands.add_parser(
        "detect",
        parents=[stored, reading, configured],
        help="write a version's detections as COCO results",
    )
    detect.add_argument("source", type=Path, metavar="SOURCE", help="bag, video or folder")
    detect.add_argument(
        "--output", type=Path, required=True, metavar="RESULTS.json", help="the file to write"
    )
    detect.add_argument("--version", type=int, metavar="N", help="default: the serving version")

    models = subcommands.add_parser(
        "models", parents=[stored], help="list, pin, explain or export versions"
    )
    action = models.add_mutually_exclusive_group()
    action.add_argument("--use", metavar="N|auto", help="pin version N, or lift the pin")
    action.add_argument(
        "--at", metavar="TIME", help="show which version served at this UTC or ROS time"
    )
    action.add_argument("--onnx", type=Path, metavar="FILE", help="write a version as ONNX")
    models.add_argument(
        "--version", type=int, metavar="N", help="the version for --onnx; default: the serving one"
    )
    models.add_argument(
        "--camera",
        default="",
        metavar="WxH",
        help="the image size for --onnx; default: that of the stored frames",
    )

    export = subcommands.add_parser(
        "export", parents=[stored], help="write the pseudo-labelled frames as a COCO data set"
    )
    export.add_argument("--output", type=Path, required=True, metavar="DIR")

    forget = subcommands.add_parser("forget", parents=[stored], help="delete stored frames")
    forget.add_argument(
        "--between",
        nargs=2,
        metavar=("A", "B"),
        help="only the frames between two UTC or ROS times",
    )

    review = subcommands.add_parser(
        "review", parents=[stored], help="answer yes or no on the labels that are in doubt"
    )
    review.add_argument("--port", type=int, default=0, metavar="N", help="default: a free one")

    conditions = subcommands.add_parser(
        "conditions",
        parents=[stored, sliced, tuned],
        help="classify the road or weather in recordings",
    )
    conditions.add_argument(
        "sources", nargs="+", type=Path, metavar="SOURCE", help="one for each camera, or one bag"
    )
    conditions.add_argument(
        "--examples", type=Path, required=True, metavar="DIR", help="a folder for each condition"
    )
    conditions.add_argument(
        "--topic", action="append", default=[], help="a bag's image topic; once for each camera"
    )
    conditions.add_argument("--output", type=Path, required=True, metavar="RESULTS.json")
    return parser
