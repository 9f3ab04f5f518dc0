"""The options that several commands take."""

import argparse
from pathlib import Path
from typing import Any

from slap_ros import SlapError
from slap_ros.core.settings.parsing import parse_assignments, read_config

JSON_LIST, ONNX = b"[", b"\x08"  # what such a file begins with


def given_settings(args: argparse.Namespace) -> dict[str, Any]:
    """From `--config`, `--set` and `--seed`, each of which outranks the one before."""
    values = (read_config(args.config) if args.config else {}) | parse_assignments(args.set)
    return values if getattr(args, "seed", None) is None else values | {"seed": args.seed}


def prepare_output(path: Path, begins: bytes) -> None:
    """An earlier result may be replaced. Any other file is the user's, such as the input."""
    if path.exists() and not (path.is_file() and _first_byte(path) in (b"", begins)):
        raise SlapError(f"{path} exists, and is not an earlier result. Choose another name.")
    path.parent.mkdir(parents=True, exist_ok=True)


def _first_byte(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1)
