# A labelled frame. A later message with the same id revises its labels.
SampleId id
bool held_out
string block  # frames of one block of time are not independent
Box[] boxes
float32[2] velocity  # of the picture, in widths per second
float64 time  # as in its Sample
float64 captured
string condition
uint8[] jpeg
