from pathlib import Path

from setuptools import find_packages, setup


def files(pattern: str) -> list[str]:
    return sorted(map(str, Path().glob(pattern)))


lines = Path("requirements.txt").read_text().partition("# For ROS from apt")[0].splitlines()
requirements = [name for line in lines if (name := line.partition("#")[0].strip())]

setup(
    name="slap_ros",
    version="0.4.0",
    description="An object detector that gets better on the robot, from its own camera.",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["slap_ros*"]),
    package_data={
        "slap_ros.review": ["static/*"],
        "slap_ros.reporting": ["*.html"],
        "slap_ros": ["*.rviz"],
    },
    install_requires=requirements,
    extras_require={"onnx": ["onnx", "onnxruntime"]},
    entry_points={"console_scripts": ["slap = slap_ros.cli:main"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/slap_ros"]),
        ("share/slap_ros", ["package.xml"]),
        ("share/slap_ros/launch", files("launch/*.launch.py")),
        ("share/slap_ros/config", files("config/*")),
        ("lib/slap_ros", files("scripts/*")),
    ],
)
