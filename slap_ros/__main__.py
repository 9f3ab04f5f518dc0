import sys

from slap_ros.cli import main

sys.exit(main())
