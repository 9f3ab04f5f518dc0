# The answer to a ScoringRequest. Corners are fractions of the frame's width and height.
string key
Box[] labels  # the frame's positives, each with the student's score for it
Box[] false_positives
