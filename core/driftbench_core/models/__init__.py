"""Chat models behind one contract: API servers and local weights."""

from .chat import Field, Reply, Request
from .model import Model, open_model
from .spec import ModelSpec

__all__ = ["Field", "Model", "ModelSpec", "Reply", "Request", "open_model"]
