# From a video to a tiny head-and-shoulder detector:
#   slap replay VIDEO --workdir DIR --config config/head_shoulder.yaml
classes: [head_shoulder]
student: lean:fcn4
# Where torchvision's weights can be downloaded, these two place the boxes better:
# torchvision:maskrcnn_resnet50_fpn and torchvision:keypointrcnn_resnet50_fpn.
teachers: [model, hog]
input_size: 640  # heads are small
threshold: 0.5
labeling:
  positive_score: 0.9
augmentation:
  crop: 0.3
training:
  views_per_frame: 400  # it starts from nothing
  filter: true
