"""Model files, from a local folder or the Hugging Face hub."""

from pathlib import Path

import huggingface_hub

from slap_ros import SlapError


def model_folder(name: str, files: list[str]) -> Path:
    """Where the model's files are. The hub is asked only for what is not cached."""
    if (local := Path(name).expanduser()).is_dir():
        return local
    try:
        cached = [huggingface_hub.try_to_load_from_cache(name, file) for file in files]
        if all(isinstance(path, str) for path in cached):
            return Path(str(cached[0])).parent
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=files))
    except (OSError, ValueError) as error:
        raise SlapError(f"'{name}' is no folder, and the hub did not give it: {error}") from error


def weights_file(name: str, suffixes: tuple[str, ...]) -> Path:
    """The named file, or the one file of its kind in the named folder."""
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if not path.is_dir():
        raise SlapError(f"The weights {path} do not exist.")
    found = sorted(file for file in path.iterdir() if file.suffix in suffixes)
    if len(found) != 1:
        raise SlapError(f"{path} holds {len(found)} {suffixes[0]} files. Name the one to use.")
    return found[0]
