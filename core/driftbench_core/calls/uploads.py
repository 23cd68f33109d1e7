"""An image as it goes into the JSON body of a request."""

import asyncio
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache

from pybase64 import b64encode_as_string

from .. import images
from .failures import CallFailed

_CONVERTING = ThreadPoolExecutor(2, "uploads")  # each holds some 100 MB for a phone's photo


async def base64_image(image: bytes, limits: images.ImageLimits) -> tuple[str, str]:
    """The image in base64, within the service's limits, and its media type. A bad image fails this call only."""
    try:
        # Most images need no change, which their header shows. Only the others are worth a thread.
        if not (media_type := images.acceptable_type(image, limits)):
            image, media_type = await asyncio.shield(asyncio.wrap_future(_converted(image, limits)))
    except images.BadImage as error:
        raise CallFailed(str(error)) from None
    return b64encode_as_string(image), media_type


@lru_cache(maxsize=8)
def _converted(image: bytes, limits: images.ImageLimits) -> Future[tuple[bytes, str]]:
    """Convert an image in a thread. The result is kept, since a dozen requests in a row may show one image."""
    return _CONVERTING.submit(images.sendable, image, limits)
