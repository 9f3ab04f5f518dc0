# A frame that the detector offers for learning, with what it found there.
SampleId id
float64 time  # the stream's clock, in seconds
float64 captured  # UTC by the robot's clock, in seconds
uint8[] jpeg
Box[] detections
uint32 version
string condition  # the road or weather condition, if a condition_monitor runs
