import io

import psutil
import pytest
from PIL import Image

from driftbench_builder.generate.images.generator import DiffusionConfig, ImageGenerator, ImageJob, stored_like
from driftbench_core.calls.cache import Cache
from driftbench_core.data.dataset import Dataset
from helpers import picture, real_weights

pytestmark = real_weights

STEPS = {"num_inference_steps": 2}


@pytest.fixture(scope="module")
def flux(tmp_path_factory):
    from tiny_pipelines import save_flux

    folder = tmp_path_factory.mktemp("flux")
    save_flux(folder / "base", folder / "redux")
    (folder / "recipe.toml").write_text(
        f'image_model = "{folder}/base"\nvariation_model = "{folder}/redux"\nresolution = 32\n'
        "variation = {guidance_scale = 5.5, num_inference_steps = 2}\ninvention = {num_inference_steps = 2}\n"
    )
    return folder


def check_generator(generator):
    parent = picture("red", (50, 30))
    varied, invented = (generator.generate(ImageJob(parent, prompt, 1)) for prompt in (None, "false story"))
    assert Image.open(io.BytesIO(varied)).size == Image.open(io.BytesIO(invented)).size == (50, 30)
    assert varied == generator.generate(ImageJob(parent, None, 1)) != generator.generate(ImageJob(parent, None, 2))
    assert varied != generator.generate(ImageJob(picture("blue", (50, 30)), None, 1))
    assert invented != generator.generate(ImageJob(parent, "story", 1))


def test_flux_with_redux(flux):
    check_generator(ImageGenerator(*(DiffusionConfig(str(flux / name), "", STEPS, 32) for name in ("redux", "base"))))


def test_any_other_pipeline():
    from tiny_pipelines import save_stable_diffusion

    save_stable_diffusion("sd")
    check_generator(ImageGenerator(*[DiffusionConfig("sd", "", STEPS, None)] * 2))


@pytest.mark.parametrize(
    ("kind", "mode"), [("JPEG", "L"), ("JPEG", "CMYK"), ("WEBP", "RGB"), ("PNG", "RGBA"), ("GIF", "P")]
)
def test_the_file_looks_like_its_parents(kind, mode):
    stored = Image.open(io.BytesIO(stored_like(Image.new("RGB", (8, 8), "teal"), picture(9, kind=kind, mode=mode))))
    assert (stored.format, stored.mode) == (kind, mode)


def test_ray_survives_a_lost_worker_and_gives_the_same_rows(cli, generate, flux, monkeypatch):
    import torch

    command = [*generate, "--recipe", flux / "recipe.toml", "--image-model", flux / "base"]
    cli(*command, "--out", "alone", "--cache-dir", "first")
    monkeypatch.setenv("OMP_NUM_THREADS", str(torch.get_num_threads()))  # sums round by the number of threads
    put = Cache.put
    killed, seen = [], []

    def put_and_kill(self, key, value, **options):
        if value.startswith(b"\xff\xd8") and not killed:  # the first image: both workers now have more to do
            seen.extend(
                " ".join(child.cmdline())
                for child in psutil.Process().children(recursive=True)
                if child.status() != "zombie"
            )
            killed.extend(
                child for child in psutil.Process().children(recursive=True) if child.name().startswith("ray::Worker")
            )
            killed[0].kill()
        return put(self, key, value, **options)

    monkeypatch.setattr(Cache, "put", put_and_kill)
    cli(*command, "--ray", "--workers", 2, "--out", "spread", "--cache-dir", "second")
    assert len(killed) == 2
    assert not any("dashboard/dashboard.py" in line for line in seen)
    assert list(Dataset("spread").rows()) == list(Dataset("alone").rows())
