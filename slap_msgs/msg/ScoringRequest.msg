# A stored frame, whole and clean, that the student is run on for filtering and mining.
string key
uint32 height
uint32 width
uint8[] image  # RGB
Box[] labels
