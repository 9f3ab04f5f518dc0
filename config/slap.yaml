# Every setting at its default. Copy it, and keep what you change.
# The pretrained detector: version 0.
model: 'hf:facebook/detr-resnet-50'
# The model to train. Empty: a copy of `model`.
student: ''
# The voters: model specs, `model`, `hog`, `motion`, `tracks`, `patches`. Empty: `model`.
teachers: []
# A teacher's names for the model's classes, as `theirs=ours`.
class_map: []
# Classes to detect and learn. Empty: all that the model has.
classes: []
# Classes whose recall and false alarms may not get worse.
protected_classes: [person]
# Longer side of the serving input, in pixels.
# input_size: 448  # the default depends on the family
# Least score of a published detection.
# threshold: 0.7  # the default depends on the family
# Degrees clockwise that turn the picture upright. For one camera: `rear=180`.
rotate: 0
# `auto`, `cpu`, `cuda` or `cuda:N`.
device: auto
# What the robot runs. `auto`: OpenVINO on a CPU, torch in half precision on CUDA.
engine: auto
# Quantize OpenVINO's artefacts on the robot's own frames.
# int8: true  # the default depends on the family
# Replay inference as a CUDA graph. Not yet run on a GPU.
cuda_graphs: false
# Offer samples to the learner.
learn: true
# `manual`: a version that passes the gate waits for `slap models --use N`.
promote: auto
# Share of the time that a CPU detector works while a learner listens.
cpu_share: 0.3
# The detector activates itself, with no lifecycle manager.
autostart: true
# Most seconds between a colour image and the depth image used for it.
depth_slop: 0.05
# Versions kept besides 0 and those in use.
keep_versions: 3
# Seeds every random choice.
seed: 0

labeling:
  # Samples per second that the detector offers.
  sample_rate: 5.0
  # Longer side of a teacher's largest input, in pixels. 0: its family's.
  teacher_size: 0
  # Voters that must be sure of a positive. 0: all of those that can see it.
  quorum: 0
  # Run each teacher at several scales and mirrored, and fuse the boxes.
  fuse: true
  # Invert, equalise, brighten or turn the teachers' picture, if they see more that way.
  views: true
  # Label the best frame of each stretch instead of its first.
  select: true
  # Correct labels with those of the frames before and after.
  use_tracks: true
  # Least score of a label. 0: the teacher's family's, lowered in a foreign scene.
  positive_score: 0.0
  # From this score up it is an ignore region. 0: its family's.
  ignore_score: 0.0
  # One frame is labelled per stretch this long; more when the view moves fast.
  # stretch_seconds: 0.8  # the default depends on the family
  # Each such period is 60% training, 20% held-out and two gaps of 10%. A slow camera gets longer ones.
  block_seconds: 2.5

motion:
  # Aim and size motion blur by the camera's motion.
  enabled: true
  # An Odometry or Imu topic. Without one, optical flow is used.
  topic: ''
  # The camera's horizontal field, in degrees.
  field_of_view: 70.0

augmentation:
  # Apply the effects. Geometry stays on either way.
  enabled: true
  # Share of training images that get an effect.
  # hard_share: 0.6  # the default depends on the family
  # Most that a training image is enlarged. It is also shrunk, a little less.
  # zoom: 1.3  # the default depends on the family
  # Side of a training image, as a share of `input_size`.
  # crop: 1.0  # the default depends on the family
  # Most training frames on disk.
  max_frames: 2000
  # Most disk space for training frames.
  max_megabytes: 1000

training:
  # Images per step.
  # batch_size: 2  # the default depends on the family
  # Training images made per labelled frame. When they are spent, training rests.
  # views_per_frame: 5  # the default depends on the family
  # Most steps that may be waiting. Raise it to train longer on a recording.
  # max_backlog: 1000000  # the default depends on the family
  # Step size.
  # learning_rate: 4.0e-05  # the default depends on the family
  # Decay per step of the weight average.
  # average: 0.97  # the default depends on the family
  # `auto`: mixed bf16 where the hardware and the adapter support it, else fp32.
  precision: auto
  # Share of the time that training takes on a GPU that also detects.
  gpu_share: 0.5
  # Protect what the pretrained model knows.
  retain: true
  # Ignore the positives that the trained student still rejects.
  filter: false
  # Most training images, as a share, aimed at the student's false alarms.
  # hard_negatives: 0.0  # the default depends on the family
  # Steps between rounds of filtering and mining.
  round_steps: 100
  # A COCO or YOLO folder of your own to mix in.
  labelled_data: ''
  # Share of training images from that folder.
  labelled_share: 0.25

gate:
  # Steps between candidates.
  # every_steps: 100  # the default depends on the family
  # Held-out blocks needed to judge a candidate.
  min_blocks: 3
  # Most held-out frames that one judgement uses.
  # frames: 24  # the default depends on the family
  # Least gain in agreement, in points of 100.
  min_gain: 1.0
  # Confidence that the gain is not noise.
  confidence: 0.95
  # Shift a candidate's scores for protected and faintly labelled classes.
  shift_scores: true
  # A labelled folder on which no candidate may get worse.
  guard_data: ''
  # Most held-out frames on disk.
  max_frames: 200
  # Most disk space for held-out frames.
  max_megabytes: 200

conditions:
  # A folder with a folder of a few images for each condition.
  examples: ''
  # The frozen DINOv2: a hub name or a folder.
  model: facebook/dinov2-small
  # How the cameras teach each other. `supervised`: they do not.
  method: cotraining
  # Most seconds between the two images of a pair.
  max_gap: 1.0
  # Seconds between answers.
  period: 2.0
  # Most unlabelled pairs that are remembered.
  max_pairs: 2000

privacy:
  # Days until a stored frame is deleted. A replay's stay unless you set it.
  # keep_days: 7.0  # once it is set, a replay's frames expire too
  # `memory`: no frame is written, and a restart loses them all.
  storage: disk
  # Show camera frames in `report.html`.
  report_pictures: true

budget:
  # Learning pauses with less free disk than this.
  free_megabytes: 500
  # Learning pauses once it has written this much within a day.
  gigabytes_per_day: 10.0
  # A BatteryState topic, or a Bool one that is true when low.
  battery_topic: ''
  # Learning pauses below this, unless charging.
  least_charge: 0.3
