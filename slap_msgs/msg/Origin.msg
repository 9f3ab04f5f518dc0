string camera  # with its robot
float64 stamp  # the stream's clock, in seconds
float64 captured  # UTC by the robot's clock
