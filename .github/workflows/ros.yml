name: ROS

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  build-and-test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        distro: [humble, jazzy, kilted]
    container: ros:${{ matrix.distro }}
    defaults:
      run:
        shell: bash
    env:
      ROS_AUTOMATIC_DISCOVERY_RANGE: LOCALHOST
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - uses: actions/checkout@v4
        with:
          path: src/slap_ros
      - name: Install ROS dependencies
        run: |
          apt-get update
          apt-get install -y python3-venv
          rosdep update --rosdistro "$ROS_DISTRO"
          rosdep install -y --ignore-src --from-paths src src/slap_ros/slap_msgs
      - name: Test
        run: |
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          make -C src/slap_ros test
      - name: Build with colcon, and load the launch file
        run: |
          source "/opt/ros/$ROS_DISTRO/setup.bash"
          source src/slap_ros/.sandbox/venv/bin/activate
          python -m colcon build --base-paths src src/slap_ros/slap_msgs
          source install/setup.bash
          ros2 launch slap_ros slap.launch.py --show-args
