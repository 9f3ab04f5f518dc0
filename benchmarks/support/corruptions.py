"""The four hard versions of a scored frame. They share no code with the product's augmentation."""

import numpy as np

CONDITIONS = ("motion_blur", "fog", "snow", "night")


def harden(image: np.ndarray, condition: str, seed: int) -> np.ndarray:
    if condition == "night":
        rng = np.random.default_rng(seed)
        light = (image / 255) ** 2.2 * 0.01
        light = rng.poisson(light * 600) / 600 + rng.normal(0, 0.0006, light.shape)
        return (light.clip(0, 1) ** (1 / 2.2) * 255).round().astype(np.uint8)
    from imagecorruptions import corrupt  # one of the benchmarks' own requirements

    np.random.seed(seed)  # noqa: NPY002 - imagecorruptions draws from the global state
    return corrupt(image, corruption_name=condition, severity=5)
