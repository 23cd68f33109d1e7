"""An image as it goes into the JSON body of a request."""

import asyncio

from pybase64 import b64encode_as_string

from .. import images
from .failures import CallFailed


async def base64_image(image: bytes, limits: images.ImageLimits) -> tuple[str, str]:
    """The image in base64, within the service's limits, and its media type. A bad image fails this call only."""
    try:
        # Most images need no change, which their header shows. Only the others are worth a thread.
        if not (media_type := images.acceptable_type(image, limits)):
            image, media_type = await asyncio.to_thread(images.sendable, image, limits)
    except images.BadImage as error:
        raise CallFailed(str(error)) from None
    return b64encode_as_string(image), media_type
