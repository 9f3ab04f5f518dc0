"""The `slap` command: its parser, and one module for each subcommand, with a function `run`."""

import argparse
import importlib
import logging
import sys
from contextlib import nullcontext

from slap_ros import SlapError
from slap_ros.cli.parser import build_parser
from slap_ros.core.allocator import keep_freed_memory
from slap_ros.storage.ownership import explain_os_error


def main(argv: list[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("slap_ros").setLevel(logging.INFO)
    keep_freed_memory()
    try:
        return _run(args)
    except (SlapError, OSError) as error:
        cause = explain_os_error(error) if isinstance(error, OSError) else error
        print(f"slap: {cause}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _run(args: argparse.Namespace) -> int:
    # Imported only now, so that `--help` loads no library.
    from slap_ros.storage.workdir import Workdir

    command = importlib.import_module(f"slap_ros.cli.{args.command}")
    with Workdir(args.workdir).as_its_user() if "workdir" in args else nullcontext():
        return command.run(args) or 0
