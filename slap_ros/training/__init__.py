"""The student, and the gate that decides whether it may serve."""
