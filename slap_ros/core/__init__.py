"""Boxes, images, messages and settings, which every other package uses."""
