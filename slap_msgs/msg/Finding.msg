# What the student makes of a training frame. Corners are fractions of its width and height.
Box[] labels  # its positives, each with the student's score for it
Box[] false_positives
