# A frame's identity. Stamps cannot serve as one: they repeat, and may all be 0.
string robot
string camera
string run
uint64 sequence  # 1-based, among the frames that the run received
