"""The `slap` command. Each subcommand imports what it needs, so that `--help` is instant."""

import argparse
import logging
import sys
from pathlib import Path

from slap_ros import SlapError, __version__
from slap_ros.allocator import keep_freed_memory
from slap_ros.launching import ARGUMENTS


def _launch(args: argparse.Namespace) -> int:
    from slap_ros.supervisor import launch

    return launch(args.arguments)


def _values(args: argparse.Namespace) -> dict[str, object]:
    from slap_ros.config_input import parse_assignments, read_config

    values = (read_config(args.config) if args.config else {}) | parse_assignments(args.set)
    return values if args.seed is None else values | {"seed": args.seed}


def _replay(args: argparse.Namespace) -> None:
    from slap_ros.config_input import parse_frames
    from slap_ros.replay.run import Request, run_replay

    values, frames = _values(args), parse_frames(args.frames)
    request = Request(args.sources, args.topic, frames, args.eval_source, args.labels)
    print(run_replay(request, args.workdir, values, args.resume))


def _compare(args: argparse.Namespace) -> None:
    from slap_ros.replay.compare import compare_runs

    print(compare_runs(args.workdirs))


def _detect(args: argparse.Namespace) -> None:
    from slap_ros.config_input import parse_frames
    from slap_ros.detection.offline import detect_to_file
    from slap_ros.sources.opening import open_source

    source = open_source(args.source, args.topic, parse_frames(args.frames))
    print(detect_to_file(source, args.workdir, args.version, args.output))


def _models(args: argparse.Namespace) -> None:
    from slap_ros.detection.control import list_versions, use_version
    from slap_ros.detection.history import explain
    from slap_ros.workdir import Workdir

    workdir = Workdir(args.workdir).require()
    if args.onnx:
        from slap_ros.detection.offline import export_onnx

        print(export_onnx(workdir, args.version, args.camera, args.onnx))
    elif args.at is not None:
        print(explain(workdir, args.at))
    elif args.version is not None or args.camera:
        raise SlapError("--version and --camera go with --onnx. To serve a version, give --use.")
    else:
        print(list_versions(workdir) if args.use is None else use_version(workdir, args.use))


def _export(args: argparse.Namespace) -> None:
    from slap_ros.replay.export import export_frames
    from slap_ros.workdir import Workdir

    print(export_frames(Workdir(args.workdir).require(), args.output))


def _forget(args: argparse.Namespace) -> None:
    from slap_ros.forget import forget
    from slap_ros.workdir import Workdir

    print(forget(Workdir(args.workdir).require(), args.between))


def _review(args: argparse.Namespace) -> None:
    from slap_ros.review.server import open_server
    from slap_ros.workdir import Workdir

    server, address = open_server(Workdir(args.workdir).require(), args.port)
    print(f"Open {address}\nEach answer is saved at once. Ctrl-C ends it.", flush=True)
    server.serve_forever()


def _conditions(args: argparse.Namespace) -> None:
    from slap_ros.config import build_settings
    from slap_ros.config_input import parse_frames
    from slap_ros.sources.opening import open_cameras
    from slap_ros.workdir import Workdir

    settings = build_settings(_values(args) | {"conditions.examples": str(args.examples)})
    sources = open_cameras(args.sources, args.topic, parse_frames(args.frames))
    from slap_ros.conditions.offline import classify

    print(classify(sources, settings, Workdir(args.workdir), args.output))


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="slap", description="An object detector that gets better from its own camera."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    stored = argparse.ArgumentParser(add_help=False)
    stored.add_argument(
        "--workdir", type=Path, required=True, metavar="DIR", help="the work folder"
    )
    sliced = argparse.ArgumentParser(add_help=False)
    sliced.add_argument("--frames", default="", metavar="A:B", help="a Python slice of each source")
    reading = argparse.ArgumentParser(add_help=False, parents=[sliced])
    reading.add_argument("--topic", default="", help="the image topic, in a bag that has several")
    tuned = argparse.ArgumentParser(add_help=False)
    tuned.add_argument("--config", type=Path, metavar="YAML", help="a file of settings")
    tuned.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting")
    tuned.add_argument("--seed", type=int, metavar="N", help="the same seed gives the same result")

    launch = commands.add_parser(
        "launch",
        help="start the nodes, where there is no `ros2 launch`",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="\n".join(
            f"  {n + ':=' + a.default:24}{a.description}" for n, a in ARGUMENTS.items()
        ),
    )
    launch.add_argument("arguments", nargs="*", metavar="NAME:=VALUE")
    launch.set_defaults(run=_launch)

    replay = commands.add_parser(
        "replay",
        parents=[stored, reading, tuned],
        help="learn from recordings, with no ROS, and report",
    )
    replay.add_argument(
        "sources", nargs="+", type=Path, metavar="SOURCE", help="bag, video or folder"
    )
    replay.add_argument("--resume", action="store_true", help="go on from the run in the folder")
    replay.add_argument("--eval-source", type=Path, metavar="SOURCE", help="report on these frames")
    replay.add_argument(
        "--labels", type=Path, metavar="COCO.json", help="add true AP to the report"
    )
    replay.set_defaults(run=_replay)

    compare = commands.add_parser("compare", help="set runs side by side")
    compare.add_argument("workdirs", nargs="+", type=Path, metavar="DIR")
    compare.set_defaults(run=_compare)

    detect = commands.add_parser(
        "detect", parents=[stored, reading], help="write a version's detections as COCO results"
    )
    detect.add_argument("source", type=Path, metavar="SOURCE", help="bag, video or folder")
    detect.add_argument("--output", type=Path, required=True, metavar="RESULTS.json")
    detect.add_argument("--version", type=int, metavar="N", help="default: the serving version")
    detect.set_defaults(run=_detect)

    models = commands.add_parser(
        "models", parents=[stored], help="list, pin, explain or export versions"
    )
    action = models.add_mutually_exclusive_group()
    action.add_argument("--use", metavar="N|auto", help="pin version N, or lift the pin")
    action.add_argument("--at", metavar="TIME", help="what served then, and why; UTC or ROS time")
    action.add_argument("--onnx", type=Path, metavar="FILE", help="write a version as ONNX")
    models.add_argument("--version", type=int, metavar="N", help="for --onnx; default: serving")
    models.add_argument(
        "--camera", default="", metavar="WxH", help="for --onnx; default: that of the stored frames"
    )
    models.set_defaults(run=_models)

    export = commands.add_parser(
        "export", parents=[stored], help="write the pseudo-labelled frames as a COCO data set"
    )
    export.add_argument("--output", type=Path, required=True, metavar="DIR")
    export.set_defaults(run=_export)

    forget = commands.add_parser("forget", parents=[stored], help="delete stored frames")
    forget.add_argument(
        "--between", nargs=2, metavar=("A", "B"), help="only these: UTC times, or ROS times"
    )
    forget.set_defaults(run=_forget)

    review = commands.add_parser(
        "review", parents=[stored], help="answer yes or no on the labels that are in doubt"
    )
    review.add_argument("--port", type=int, default=0, metavar="N", help="default: a free one")
    review.set_defaults(run=_review)

    conditions = commands.add_parser(
        "conditions", parents=[stored, sliced, tuned], help="tell the road or weather in recordings"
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
    conditions.set_defaults(run=_conditions)
    return parser


def main(argv: list[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("slap_ros").setLevel(logging.INFO)
    keep_freed_memory()
    try:
        return args.run(args) or 0
    except (SlapError, OSError) as error:
        print(f"slap: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
