"""The detector protocol, its adapters, the inference engines and the model store."""
