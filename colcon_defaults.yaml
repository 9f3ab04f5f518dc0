# colcon stops at the root package.xml, and would not find the nested slap_msgs by itself.
build:
  base-paths: [., slap_msgs]
