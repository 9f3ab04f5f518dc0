"""One package for each family of detectors, and the losses and layers that they share."""
