string name
float32[4] xyxy  # pixels
float32 score
uint64 track  # 0: on no track
bool ignore  # a label that is neither object nor background
uint16 votes  # teacher passes that found it
string origin  # of a label: teacher, track or user
