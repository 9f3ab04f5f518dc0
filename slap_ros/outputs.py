"""Files that a command is told to write."""

from pathlib import Path

from slap_ros import SlapError

JSON_LIST, ONNX = b"[", b"\x08"  # what such a file begins with


def prepare_output(path: Path, begins: bytes) -> None:
    """An earlier result may be replaced. Any other file is the user's, such as the input."""
    if path.exists() and not (path.is_file() and _first_byte(path) in (b"", begins)):
        raise SlapError(f"{path} exists, and is not an earlier result. Choose another name.")
    path.parent.mkdir(parents=True, exist_ok=True)


def _first_byte(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1)
