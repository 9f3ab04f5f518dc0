# Short enough for a first promotion within minutes on two cores. The gate is as strict as ever.
input_size: 384
cpu_share: 0.15
labeling:
  teacher_size: 800
  fuse: false
  block_seconds: 8.0
  stretch_seconds: 1.6
training:
  average: 0.9
gate:
  every_steps: 25
