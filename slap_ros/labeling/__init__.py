"""Choosing frames and labelling them with frozen teachers."""
