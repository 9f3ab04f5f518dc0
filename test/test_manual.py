import re
from pathlib import Path

import pytest

from slap_ros.core.settings.schema import Settings
from slap_ros.models.adapters.yolo.detector import TESTED

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def anchors(page):
    titles = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_every_setting_that_the_manual_names_exists():
    known = Settings().flat()
    sections = "|".join({key.partition(".")[0] for key in known if "." in key})
    named = {
        key for page in PAGES for key in re.findall(rf"`((?:{sections})\.\w+)", page.read_text())
    }
    assert named
    assert named <= known.keys()


def test_the_manual_and_the_sandbox_install_the_ultralytics_that_the_adapter_asks_for():
    texts = [path.read_text() for path in [*PAGES, ROOT / "tools" / "requirements-yolo.txt"]]
    assert {pin for text in texts for pin in re.findall(r"ultralytics==([\d.]+)", text)} == {TESTED}
