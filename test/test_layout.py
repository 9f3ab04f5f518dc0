import ast
import graphlib
import importlib
import re
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

from slap_ros.core.launch_plan import NODES

ROOT = Path(__file__).parent.parent
ROS = re.compile(r"rclpy|rcl_interfaces|message_filters|cv_bridge|launch(_ros)?|\w+_(msgs|srvs)")
LAYERS = (
    "cli",
    "nodes",
    "replay review reporting",
    "detection labeling augmentation training conditions",
    "evaluation",
    "models",
    "sources",
    "storage",
    "core",
)


def imports():
    """What each module or package at the top of slap_ros imports, as lists of names."""
    found = defaultdict(list)
    for path in (ROOT / "slap_ros").rglob("*.py"):
        part = path.relative_to(ROOT).parts[1].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                before = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                found[part] += [(before + alias.name).split(".") for alias in node.names]
    return found


def test_only_nodes_imports_ros():
    found = imports()
    assert {part for part in found if any(ROS.fullmatch(n[0]) for n in found[part])} == {"nodes"}


def test_imports_point_down_the_layers_and_make_no_cycle():
    level = {package: number for number, layer in enumerate(LAYERS) for package in layer.split()}
    graph = {
        part: {name[1] for name in names if name[0] == "slap_ros"} & level.keys() - {part}
        for part, names in imports().items()
        if part in level
    }
    assert [(a, b) for a, used in graph.items() for b in used if level[b] < level[a]] == []
    order = list(graphlib.TopologicalSorter(graph).static_order())  # which raises on a cycle
    assert order.index("models") < order.index("training") < order.index("nodes")
    assert not any("nodes" in used for used in graph.values())


def test_every_module_is_in_a_layer():
    parts = {path.relative_to(ROOT).parts[1] for path in (ROOT / "slap_ros").rglob("*.py")}
    assert parts == {"__init__.py", "__main__.py", *" ".join(LAYERS).split()}


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name.lstrip("_")
        for path in (ROOT / "slap_ros").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_help_loads_no_library():
    output = subprocess.check_output([sys.executable, "-S", "-m", "slap_ros", "--help"], cwd=ROOT)
    assert b"review" in output


def test_the_launch_table_imports_without_any_installed_library():
    code = "import slap_ros.core.launch_plan as table; print(len(table.NODES))"
    output = subprocess.check_output([sys.executable, "-S", "-c", code], cwd=ROOT)
    assert int(output) == len(NODES)


def test_no_node_imports_torch_before_it_has_set_its_priority():
    modules = ", ".join(f"slap_ros.nodes.{name}" for name in NODES)
    code = f"import sys, {modules}; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_every_node_has_an_executable():
    assert {path.name for path in (ROOT / "scripts").iterdir()} == set(NODES)


def test_nothing_in_the_source_unpickles():
    """The one exception reads a file that the settings name, and only its tensors."""
    loaders = re.compile(
        r"(pickle|marshal)\.loads?\(|torch\.load\(.*|allow_pickle|yaml\.unsafe|\beval\(\w"
    )
    found = [
        m[0]
        for path in (ROOT / "slap_ros").rglob("*.py")
        for m in loaders.finditer(path.read_text())
    ]
    assert found == ['torch.load(path, "cpu", weights_only=True)']


def test_every_benchmark_imports_and_only_those_at_the_top_can_be_run(monkeypatch):
    monkeypatch.syspath_prepend(folder := ROOT / "benchmarks")
    for path in sorted(folder.rglob("[!_]*.py")):
        module = importlib.import_module(".".join(path.relative_to(folder).with_suffix("").parts))
        assert hasattr(module, "main") == (path.parent == folder)
