# A labelled frame. A later message with the same id revises its labels.
SampleId id
bool held_out
string block  # frames of one block of time are not independent
Box[] boxes
float32[2] velocity  # of the picture, in widths per second
float64 time  # as in its Sample
float64 captured
string boot  # the pseudo_labeler's host's boot id, and its uptime at the capture: see `slap forget`
float64 uptime
string condition
string view  # in which the teachers saw the frame, such as "inverted"; empty: as it is
uint8[] jpeg
