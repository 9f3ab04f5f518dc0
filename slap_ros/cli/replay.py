"""`slap replay`: learn from recordings."""

import argparse

from slap_ros.cli.options import given_settings
from slap_ros.core.settings.parsing import parse_frames
from slap_ros.replay.run import ReplayRequest, run_replay


def run(args: argparse.Namespace) -> None:
    values, frames = given_settings(args), parse_frames(args.frames)
    request = ReplayRequest(args.sources, args.topic, frames, args.eval_source, args.labels)
    print(run_replay(request, args.workdir, values, args.resume))
