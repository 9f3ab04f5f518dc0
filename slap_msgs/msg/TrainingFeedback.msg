# Credit for one more batch. With no keys: the trainer has run dry, and has room for several.
string[] keys
float32[] losses
