string state  # starting, training, resting, "waiting for ..." or "paused: ..."
uint64 steps
uint32 steps_to_go  # that the frames labelled so far have earned
float32 loss
uint32 held_out_frames
uint32 best_version  # the latest to pass the gate
string last_decision
string advice  # why nothing has been gained, and what to do; or empty
