"""The teachers, and their vote on a frame's labels."""
