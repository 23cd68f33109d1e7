"""The authors' release: download it, read its rows and find its images."""

from .build import build_release
from .row_files import file_name

__all__ = ["build_release", "file_name"]
