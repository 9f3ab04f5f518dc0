"""YAML as people write it, read under limits on its size and depth."""

import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from slap_ros import SlapError

MAX_BYTES = 500_000  # of a YAML file
MAX_VALUES = 100_000  # in one, with its aliases written out
MAX_DEPTH = 50


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, where PyYAML would drop the first one's settings in silence, and
    aliases that multiply without bound. What looks like a date stays text, as nothing takes one."""

    def construct_document(self, node: yaml.Node) -> Any:
        level, count = [node], 0
        for _ in range(MAX_DEPTH):
            below = (child for parent in level for child in _children(parent))
            level = list(itertools.islice(below, MAX_VALUES + 1))
            if (count := count + len(level)) > MAX_VALUES:
                raise yaml.YAMLError(
                    f"with its aliases written out, it has over {MAX_VALUES} values"
                )
        if level:
            raise yaml.YAMLError(
                f"it is over {MAX_DEPTH} levels deep, or an alias refers to itself"
            )
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise yaml.MarkedYAMLError(
                    None, None, f"'{key.value}' stands twice", key.start_mark
                )
            seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def _children(node: yaml.Node) -> Iterable[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return itertools.chain.from_iterable(node.value)
    return node.value if isinstance(node, yaml.SequenceNode) else ()


def parse_yaml(text: str | bytes) -> Any:
    """Raises ValueError."""
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(error) from error


def read_yaml(path: Path) -> dict[Any, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise SlapError(f"{path} is over {MAX_BYTES // 1000} kB, too large for a YAML file.")
        tree = parse_yaml(data) or {}
    except (OSError, ValueError) as error:
        raise SlapError(f"Cannot read {path}: {error}") from error
    if not isinstance(tree, dict):
        raise SlapError(f"{path} must hold 'key: value' lines.")
    return tree
