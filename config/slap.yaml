# Every setting at its default. Copy it, and keep what you change.
# The pretrained detector, which serves as version 0. Set it to your own weights.
model: 'hf:facebook/detr-resnet-50'
# The model to train; empty means a copy of `model`. Set `lean:resnet18` for a small, fast
# detector of a few classes.
student: ''
# What labels the frames: model specs, `model`, `hog`, `motion`, `tracks` or `patches`. Empty
# means `model`. Name a larger model if the log says that the teachers are no better.
teachers: []
# A teacher's names for the model's classes, as `theirs=ours`. Set it where the names differ.
class_map: []
# Classes to detect and learn; empty means all. Name yours if you need only a few, and always for
# a thermal camera or a lean student.
classes: []
# Classes on which a new version may not have more misses or false positives. Add those that
# matter most to you.
protected_classes: [person]
# Longer side of the detector's input, in pixels. Lower it for speed, or raise it for small
# objects. A change needs a new work folder.
# input_size: 448  # the default depends on the family
# Lowest score of a published detection. Lower it for fewer misses, or raise it for fewer false
# positives.
# threshold: 0.7  # the default depends on the family
# Degrees clockwise that turn the picture upright. Set it for a camera that is mounted sideways or
# upside down; for one of several, write `rear=180`.
rotate: 0
# `auto`, `cpu`, `cuda` or `cuda:N`. Set it to avoid a GPU, or to choose one.
device: auto
# What runs the network. `auto` is OpenVINO on a CPU and torch on a GPU. Set `openvino` on a GPU
# learner whose robots have none.
engine: auto
# Serve in INT8 if the gate finds that it costs little. Turn it on for more speed on a CPU, or off
# for the best accuracy.
# int8: true  # the default depends on the family
# Replay inference as one CUDA graph. Try it for lower latency; it has not been run on a GPU.
cuda_graphs: false
# Offer camera frames to the learner. Turn it off to detect only.
learn: true
# Set `manual` to approve each new version yourself, with `slap models --use N`.
promote: auto
# Share of the time that a CPU detector works while a learner listens. Raise it for more
# detections a second and slower learning.
cpu_share: 0.3
# The detector activates itself. Turn it off if a lifecycle manager does that.
autostart: true
# Most seconds between a colour image and its depth image. Raise it if the two are not
# synchronised.
depth_slop: 0.05
# Versions kept besides version 0 and those in use. Raise it to be able to go further back.
keep_versions: 3
# Seeds every random choice. Change it to see how much a result varies.
seed: 0

labeling:
  # Frames a second that each camera offers to the learner. Lower it on a slow network.
  sample_rate: 5.0
  # Longer side of a teacher's largest input, in pixels; 0 takes its family's. Raise it for tiny
  # objects, or lower it to label faster.
  teacher_size: 0
  # Voters that must be sure of a positive; 0 means all that can see the box. With several
  # teachers, lower it if too few boxes become labels.
  quorum: 0
  # Run each teacher at several scales and mirrored, with weighted box fusion. Turn it off to
  # label faster, at the cost of more false labels.
  fuse: true
  # Show the teachers an inverted, equalised, brightened or turned frame if they find more that
  # way. Turn it off if the log names a view that is wrong for your camera.
  views: true
  # Label fewer frames while the detector agrees with the teachers. Turn it off to label at an
  # even rate.
  select: true
  # Teacher score from which a box is a label; 0 takes its family's, which adapts in an unfamiliar
  # scene. Raise it if `slap review` shows many false labels.
  positive_score: 0.0
  # Teacher score from which a weaker box is an ignore region; 0 takes its family's. Lower it if
  # real objects are taught as background.
  ignore_score: 0.0
  # One frame is labelled in each stretch of this length, or more when the view moves fast. Raise
  # it if the teachers cannot keep up.
  # stretch_seconds: 0.8  # the default depends on the family
  # Each such period has one training block and one validation block. Raise it on a slow robot, so
  # that validation frames differ from their training neighbours.
  block_seconds: 2.5

motion:
  # Give the motion blur in training the direction and speed of the camera's own motion. Turn it
  # off for blur in all directions.
  enabled: true
  # An Odometry or Imu topic that gives that motion. Set it where optical flow, the default, has
  # too little texture.
  topic: ''
  # The camera's horizontal field of view, in degrees. Set it along with `motion.topic`.
  field_of_view: 70.0

augmentation:
  # Train on blurred, dark, foggy, rainy and noisy images. Turn it off to measure what they add;
  # zooming and mirroring stay on.
  enabled: true
  # Share of the training images that get such an effect. Lower it if the robot only ever sees
  # good light.
  # hard_share: 0.6  # the default depends on the family
  # Largest random zoom of a training image. Raise it if objects will be nearer or further than in
  # your footage.
  # zoom: 1.3  # the default depends on the family
  # Side of a training image, as a share of `input_size`. Lower it for faster steps if your
  # objects are small.
  # crop: 1.0  # the default depends on the family
  # Most training frames that are stored. Raise it to remember more scenes.
  max_frames: 2000
  # Most disk space for training frames. Lower it on a small disk.
  max_megabytes: 1000

training:
  # Images per step. Lower it if memory runs out, or raise it on a GPU.
  # batch_size: 2  # the default depends on the family
  # Training images made from each labelled frame. Training rests when they are used up, so raise
  # it to train longer.
  # views_per_frame: 5  # the default depends on the family
  # Most steps by which training may lag behind labelling; further steps are skipped. Raise it to
  # train longer on a recording.
  # max_backlog: 1000000  # the default depends on the family
  # Adam's learning rate. Lower it if the log says that the student has diverged.
  # learning_rate: 4.0e-05  # the default depends on the family
  # Decay of the EMA of the weights, which is what the gate judges. Lower it for very short runs.
  # average: 0.97  # the default depends on the family
  # `auto` trains in mixed bf16 where the hardware supports it. Set `fp32` if the loss turns NaN.
  precision: auto
  # Share of the time that training takes on a GPU that also detects. Lower it if detections come
  # late.
  gpu_share: 0.5
  # Guard against forgetting with gradient projection and rehearsal. Turn it off only if the model
  # will never see another scene.
  retain: true
  # Ignore the labels that the trained student still rejects. Turn it on for a lean student whose
  # teachers make mistakes.
  filter: false
  # Largest share of the training images that are cropped around the student's false positives.
  # Try 0.25 if a lean student fires on the background.
  # hard_negatives: 0.0  # the default depends on the family
  # Steps between two rounds of filtering and mining. Raise it if the rounds take too long.
  round_steps: 100
  # A COCO or YOLO folder to train on as well. Set it if you have labelled images.
  labelled_data: ''
  # Share of the training images that come from that folder. Raise it if the folder is large.
  labelled_share: 0.25

gate:
  # Steps between two candidates. Lower it for earlier promotions, at the cost of more time spent
  # judging.
  # every_steps: 100  # the default depends on the family
  # Validation blocks needed before any candidate is judged. Raise it to wait for more evidence.
  min_blocks: 3
  # Most validation frames that one decision uses. Raise it for steadier decisions, which take
  # longer.
  # frames: 24  # the default depends on the family
  # Points of agreement by which a candidate must beat version 0. Raise it for fewer, clearer
  # promotions.
  min_gain: 1.0
  # Confidence that such a gain is not noise. Raise it for a stricter gate.
  confidence: 0.95
  # Shift a candidate's scores so that `threshold` keeps its meaning. Turn it off if you need the
  # network's raw scores.
  shift_scores: true
  # A COCO or YOLO folder on which no candidate may lose more than `gate.min_gain`. Set it to
  # protect scenes that the robot seldom sees.
  guard_data: ''
  # Most validation frames that are stored. Raise it along with `gate.frames`.
  max_frames: 200
  # Most disk space for validation frames. Lower it on a small disk.
  max_megabytes: 200

conditions:
  # A folder with a few example images for each road or weather condition. Set it to start the
  # condition monitor.
  examples: ''
  # The frozen DINOv2, as a hub name or a folder. Give a folder on an offline robot.
  model: facebook/dinov2-small
  # How two cameras teach each other. With hundreds of examples, `supervised` does as well.
  method: cotraining
  # Most seconds between the two images of a pair. Raise it for slow or unsynchronised cameras.
  max_gap: 1.0
  # Seconds between two answers. Raise it to save processor time.
  period: 2.0
  # Most unlabelled pairs that are stored. Raise it if there are many conditions.
  max_pairs: 2000

privacy:
  # Days until a stored frame is deleted. Set it to what your privacy rules allow. A replay's
  # frames expire only once you have set it.
  # keep_days: 7.0  # once it is set, a replay's frames expire too
  # Set `memory` if no frame may be written to disk. A restart then loses them all.
  storage: disk
  # Show camera frames in `report.html`. Turn it off if you share the report.
  report_pictures: true

budget:
  # Learning pauses with less free disk space than this. Raise it if the robot records bags on the
  # same disk.
  free_megabytes: 500
  # Learning pauses once it has written this much in a day. Lower it to spare an SD card.
  gigabytes_per_day: 10.0
  # A BatteryState topic, or a Bool topic that is true when the battery is low. Set it to pause
  # learning then.
  battery_topic: ''
  # Charge below which learning pauses, unless the robot is charging. Raise it to save more
  # battery.
  least_charge: 0.3
