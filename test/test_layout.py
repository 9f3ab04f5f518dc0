import ast
import re
import subprocess
import sys
from pathlib import Path

from slap_ros.launching import NODES

ROOT = Path(__file__).parent.parent
ROS = re.compile(r"rclpy|rcl_interfaces|message_filters|cv_bridge|launch(_ros)?|\w+_(msgs|srvs)")


def test_only_nodes_imports_ros():
    importers = set()
    for path in (ROOT / "slap_ros").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) else []
            if any(ROS.fullmatch(name.partition(".")[0]) for name in names):
                importers.add(path.parent.name)
    assert importers == {"nodes"}


def test_the_launch_table_imports_without_any_installed_library():
    code = "import slap_ros.launching as table; print(len(table.NODES))"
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
