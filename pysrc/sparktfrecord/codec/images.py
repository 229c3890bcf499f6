"""JPEG and PNG images as arrays, by way of OpenCV, with the pixels that TensorFlow would give."""

import numpy as np

from sparktfrecord.arguments import import_extra

_JPEG, _PNG = b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n"
_BROKEN = "it is not a whole JPEG or PNG image. Mend it, or leave that row out with `filter`"


def decoded(content: np.ndarray, channels: int | None, dtype: str) -> np.ndarray:
    """Return rows of pixels: grey, RGB or RGBA. With no `channels`, grey only if stored so."""
    cv2 = import_extra("cv2", "images")
    if not content[:8].tobytes().startswith((_JPEG, _PNG)):
        raise ValueError(_BROKEN)
    # TFDS keeps each float as the four channels of a pixel.
    has_alpha = channels == 4 or dtype == "float32"
    flags = {None: cv2.IMREAD_ANYCOLOR, 1: cv2.IMREAD_GRAYSCALE}.get(channels, cv2.IMREAD_COLOR_RGB)
    flags |= cv2.IMREAD_IGNORE_ORIENTATION | cv2.IMREAD_ANYDEPTH * (dtype == "uint16")
    try:
        image = cv2.imdecode(content, cv2.IMREAD_UNCHANGED if has_alpha else flags)
    except cv2.error:
        image = None
    if image is None:
        raise ValueError(_BROKEN)
    image = image.reshape(*image.shape[:2], -1)
    if has_alpha:
        codes = {1: cv2.COLOR_GRAY2RGBA, 3: cv2.COLOR_BGR2RGBA, 4: cv2.COLOR_BGRA2RGBA}
        image = cv2.cvtColor(image, codes[image.shape[2]])
        if image.dtype == np.uint16 and dtype != "uint16":
            image = (image >> 8).astype(np.uint8)
    return np.asarray(
        image.view(np.float32) if dtype == "float32" else image.astype(dtype, copy=False)
    )


def resize_into(image: np.ndarray, target: np.ndarray) -> None:
    """Resize by bilinear interpolation, as `tf.image.resize` does by default."""
    if image.shape == target.shape:
        target[:] = image
    else:
        import_extra("cv2", "images").resize(image, target.shape[1::-1], target)
