"""What each `slap` subcommand does. Each imports what it needs, so that `--help` is instant."""

import argparse
from contextlib import nullcontext

from slap_ros import SlapError
from slap_ros.owners import explain_os_error


def run(args: argparse.Namespace) -> int:
    from slap_ros.workdir import Workdir

    try:
        with Workdir(args.workdir).as_its_user() if "workdir" in args else nullcontext():
            return args.run(args) or 0
    except OSError as error:
        raise SlapError(explain_os_error(error)) from error


def launch(args: argparse.Namespace) -> int:
    from slap_ros import supervisor

    return supervisor.launch(args.arguments)


def _values(args: argparse.Namespace) -> dict[str, object]:
    from slap_ros.config_input import parse_assignments, read_config

    values = (read_config(args.config) if args.config else {}) | parse_assignments(args.set)
    return values if getattr(args, "seed", None) is None else values | {"seed": args.seed}


def replay(args: argparse.Namespace) -> None:
    from slap_ros.config_input import parse_frames
    from slap_ros.replay.run import Request, run_replay

    values, frames = _values(args), parse_frames(args.frames)
    request = Request(args.sources, args.topic, frames, args.eval_source, args.labels)
    print(run_replay(request, args.workdir, values, args.resume))


def compare(args: argparse.Namespace) -> None:
    from slap_ros.replay.compare import compare_runs

    print(compare_runs(args.workdirs))


def detect(args: argparse.Namespace) -> None:
    from slap_ros.config_input import parse_frames
    from slap_ros.detection.offline import detect_to_file
    from slap_ros.sources.opening import open_source
    from slap_ros.workdir import Workdir

    source = open_source(args.source, args.topic, parse_frames(args.frames))
    print(detect_to_file(source, Workdir(args.workdir), args.version, args.output, _values(args)))


def models(args: argparse.Namespace) -> None:
    from slap_ros.detection.control import list_versions, use_version
    from slap_ros.detection.explain import explain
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


def export(args: argparse.Namespace) -> None:
    from slap_ros.replay.export import export_frames
    from slap_ros.workdir import Workdir

    print(export_frames(Workdir(args.workdir).require(), args.output))


def forget(args: argparse.Namespace) -> None:
    from slap_ros.forget import forget_frames
    from slap_ros.workdir import Workdir

    print(forget_frames(Workdir(args.workdir).require(), args.between))


def review(args: argparse.Namespace) -> None:
    from slap_ros.review.server import open_server
    from slap_ros.workdir import Workdir

    server, address = open_server(Workdir(args.workdir).require(), args.port)
    print(f"Open {address}\nEach answer is saved at once. Ctrl-C ends it.", flush=True)
    server.serve_forever()


def conditions(args: argparse.Namespace) -> None:
    from slap_ros.config import build_settings
    from slap_ros.config_input import parse_frames
    from slap_ros.detection.stored_settings import stored_values
    from slap_ros.sources.opening import open_cameras
    from slap_ros.workdir import Workdir

    workdir, values = Workdir(args.workdir), _values(args)
    values["conditions.examples"] = str(args.examples)
    settings = build_settings(stored_values(workdir) | {"learn": True} | values)
    sources = open_cameras(args.sources, args.topic, parse_frames(args.frames))
    from slap_ros.conditions.offline import classify

    print(classify(sources, settings, workdir, args.output))
