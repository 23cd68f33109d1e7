"""`make bench`: python benchmarks/speed.py [PART...], by default all of them."""

import os
import sys
import tempfile

from api_models import api, faults, photos, robustness, scale, study
from commands import commands, generate
from local_models import demo, local, similarity
from prompt_cache import prompt_cache

PARTS = (api, prompt_cache, robustness, scale, photos, study, faults, local, similarity, demo, generate, commands)

if __name__ == "__main__":
    parts = {part.__name__: part for part in PARTS}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            parts[name]()
