string name
float32[4] xyxy  # pixels
float32 score
uint64 track  # 0: on no track
bool ignore  # a label that is neither object nor background
uint16 votes  # voters that were sure of it
string origin  # of a label: teacher or user
string[] backers  # those voters
string[] doubters  # the voters that could have seen it, and were not sure
