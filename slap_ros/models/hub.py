"""Model files: local ones, downloaded ones, and those of the Hugging Face hub."""

import os
from pathlib import Path

from slap_ros import SlapError


def downloads() -> Path:
    """The folder for weights that a library has fetched by name."""
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "slap_ros").expanduser()


def local_path(name: str) -> Path:
    """The named file or folder, or else the file that was downloaded under that name."""
    path, downloaded = Path(name).expanduser(), downloads() / name
    return downloaded if not path.exists() and downloaded.is_file() else path


def model_folder(name: str, files: list[str]) -> Path:
    """Where the model's files are. The hub is asked only for what is not cached."""
    if (local := Path(name).expanduser()).is_dir():
        return local
    import huggingface_hub  # which a detector that has its version need not wait for

    try:
        cached = [huggingface_hub.try_to_load_from_cache(name, file) for file in files]
        if all(isinstance(path, str) for path in cached):
            return Path(str(cached[0])).parent
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=files))
    except (OSError, ValueError) as error:
        raise SlapError(f"'{name}' is no folder, and the hub did not give it: {error}") from error


def weights_file(name: str, suffixes: tuple[str, ...]) -> Path:
    """The named file, or the one file of its kind in the named folder."""
    path = local_path(name)
    if path.is_file():
        return path
    if not path.is_dir():
        raise SlapError(f"The weights {path} do not exist.")
    found = sorted(file for file in path.iterdir() if file.suffix in suffixes)
    if len(found) != 1:
        raise SlapError(f"{path} holds {len(found)} {suffixes[0]} files. Name the one to use.")
    return found[0]
