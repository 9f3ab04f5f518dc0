string[] keys  # the frame that each image was made from
uint32 height
uint32 width
uint8[] images  # RGB, one image after another
uint8[] easy_images  # the same before their effects, as the teachers saw them; or empty
string[] views  # in which they saw each
BoxList[] labels
uint32 remaining  # batches that will follow even if no more frames are labelled
Origin[] origins  # for the record of what a version was trained on
