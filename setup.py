from pathlib import Path

from setuptools import find_packages, setup


def files(pattern: str) -> list[str]:
    return sorted(map(str, Path().glob(pattern)))


requirements = Path("requirements.txt").read_text().splitlines()

setup(
    name="slap_ros",
    version="0.3.0",
    description="An object detector that gets better on the robot, from its own camera.",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["slap_ros*"]),
    package_data={
        "slap_ros.review": ["static/*"],
        "slap_ros.replay": ["*.html"],
        "slap_ros": ["*.rviz"],
    },
    install_requires=[line for line in requirements if not line.startswith("#")],
    extras_require={"onnx": ["onnx", "onnxruntime"], "ultralytics": ["ultralytics>=8.4"]},
    entry_points={"console_scripts": ["slap = slap_ros.cli:main"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/slap_ros"]),
        ("share/slap_ros", ["package.xml"]),
        ("share/slap_ros/launch", files("launch/*.launch.py")),
        ("share/slap_ros/config", files("config/*")),
        ("lib/slap_ros", files("scripts/*")),
    ],
)
