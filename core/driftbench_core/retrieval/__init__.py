"""Find evidence for a caption or an image."""

from .retriever import Retriever, RetrieverName, open_retriever, top

__all__ = ["Retriever", "RetrieverName", "open_retriever", "top"]
