import io
from unittest.mock import Mock

import psutil
import pytest
from PIL import Image

from driftbench_builder.generate.images.generator import DiffusionConfig, ImageGenerator, ImageJob, stored_like
from driftbench_builder.generate.images.ray_executor import cluster, start_workers
from driftbench_core.calls.cache import Cache
from driftbench_core.data.dataset import Dataset
from driftbench_core.errors import DriftBenchError
from driftbench_core.models.local import weights
from helpers import picture, real_weights, wait_until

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


def flux_generator(flux, variation="redux", arguments=STEPS, **hardware):
    return ImageGenerator(
        *(DiffusionConfig(str(flux / name), "", arguments, 32) for name in (variation, "base")), **hardware
    )


@pytest.fixture
def gpu(monkeypatch):
    """torch seems to have a GPU, and what is sent to it stays on the CPU."""
    import accelerate
    import diffusers
    import torch

    offload = accelerate.cpu_offload
    monkeypatch.setattr(weights, "best_device", lambda named=None: "cuda")
    monkeypatch.setattr(weights, "best_dtype", lambda device: "float32")
    monkeypatch.setattr(diffusers.DiffusionPipeline, "to", lambda pipeline, *_, **__: pipeline)
    monkeypatch.setattr(accelerate, "cpu_offload", lambda model, _, **more: offload(model, torch.device("cpu"), **more))


def test_flux_with_redux(flux):
    check_generator(flux_generator(flux))


def test_flux_needs_no_float64_on_the_device(flux, monkeypatch):
    import torch
    from diffusers.utils import torch_utils

    from no_float64 import NoFloat64

    monkeypatch.setitem(torch_utils._DTYPE_UNSUPPORTED_DEVICES, torch.float64, {"cpu"})  # as it lists MPS
    with NoFloat64():
        check_generator(flux_generator(flux))


@pytest.mark.parametrize("variation", ["redux", "base"])
def test_offloading_loads_a_layer_at_a_time_and_draws_the_same(flux, gpu, variation):
    jobs = [ImageJob(picture(), prompt, 1) for prompt in (None, "false story", None)]
    expected = list(map(flux_generator(flux, variation).generate, jobs))
    generator, loaded = flux_generator(flux, variation, offload=True), []
    transformer = generator._text_to_image.transformer
    transformer.proj_out.register_forward_pre_hook(
        lambda *_: loaded.extend(weight for weight in transformer.parameters() if not weight.is_meta)
    )
    assert list(map(generator.generate, jobs)) == expected
    assert loaded == []


@pytest.mark.parametrize(
    ("step", "offload", "remedy"),
    [
        ("FluxPipeline.from_pretrained", False, "fewer --workers"),
        ("FluxPipeline.to", False, "Add --offload"),
        ("FluxTransformer2DModel.forward", False, "Add --offload"),
        ("FluxTransformer2DModel.forward", True, "Use a smaller --image-model"),
    ],
)
def test_running_out_of_memory_names_the_remedy(flux, gpu, monkeypatch, step, offload, remedy):
    import torch

    monkeypatch.setattr(f"diffusers.{step}", Mock(side_effect=torch.OutOfMemoryError("CUDA out of memory.")))
    with pytest.raises(DriftBenchError, match=f"Not enough memory .*{remedy}"):
        flux_generator(flux, offload=offload).generate(ImageJob(picture(), "story", 1))


class TestOnOneCluster:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def local_cluster():
        import torch

        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("OMP_NUM_THREADS", str(torch.get_num_threads()))  # sums round by the number of threads
            with cluster("local"):
                yield

    def test_a_worker_draws_the_same_bytes_as_this_process(self, flux):
        jobs = {"varied": ImageJob(picture(), None, 1), "invented": ImageJob(picture(), "false story", 1)}
        generate = start_workers(flux_generator(flux), 1, on_gpus=False)
        here = flux_generator(flux)
        assert dict(generate(list(jobs), jobs.get)) == {key: here.generate(job) for key, job in jobs.items()}

    def test_a_worker_that_runs_out_of_memory_names_the_remedy(self):
        class TooLarge(ImageGenerator):
            _remedy = "Add --offload."

            def _diffuse(self, *_):
                raise RuntimeError("CUDA out of memory.")

        generate = start_workers(TooLarge(*[DiffusionConfig("flux", "", {}, 32)] * 2), 1, on_gpus=False)
        with pytest.raises(DriftBenchError, match=r"cached\. Not enough memory for flux\. Add --offload"):
            list(generate(["key"], lambda _: ImageJob(picture(), "story", 1)))


def test_nan_pixels_are_no_image(flux):
    generator = flux_generator(flux, arguments=STEPS | {"guidance_scale": float("inf")})
    with pytest.raises(DriftBenchError, match="NaN"):
        generator.generate(ImageJob(picture(), "story", 1))


def test_any_other_pipeline():
    from tiny_pipelines import save_stable_diffusion

    save_stable_diffusion("sd")
    check_generator(ImageGenerator(*[DiffusionConfig("sd", "", STEPS, None)] * 2))


@pytest.mark.parametrize(
    ("kind", "mode"), [("JPEG", "L"), ("JPEG", "CMYK"), ("WEBP", "RGB"), ("PNG", "RGBA"), ("GIF", "P")]
)
def test_the_file_looks_like_its_parents(kind, mode):
    stored = Image.open(io.BytesIO(stored_like(Image.new("RGB", (8, 8), "teal"), picture(9, kind=kind, mode=mode))))
    assert stored.format == kind
    assert stored.mode == mode


def test_a_build_draws_with_the_pipelines_of_its_recipe(cli, generate, flux):
    cli(*generate, "--recipe", flux / "recipe.toml", "--image-model", flux / "base")
    assert {f"varied by {flux}/redux", f"drawn by {flux}/base"} < set(Dataset().manifest.provenance["image"])
    assert len({row.image for row in Dataset().rows()}) == 15


def children():
    return [child for child in psutil.Process().children(recursive=True) if child.status() != "zombie"]


def ray_workers():
    return [child for child in children() if child.name().startswith("ray::Worker")]


def test_ray_survives_lost_workers_and_gives_the_same_rows(cli, generate, monkeypatch):
    cli(*generate, "--out", "alone", "--cache-dir", "first")
    put = Cache.put
    killed, commands = [], []

    def put_and_kill(self, key, value, **options):
        if value.startswith(b"\xff\xd8") and not killed:  # the first JPEG: most images are still to be drawn
            wait_until(lambda: len(ray_workers()) == 2)
            commands.extend(" ".join(child.cmdline()) for child in children())
            killed.extend(ray_workers())
            for worker in killed:
                worker.kill()
        return put(self, key, value, **options)

    monkeypatch.setattr(Cache, "put", put_and_kill)
    cli(*generate, "--ray", "--workers", 2, "--out", "spread", "--cache-dir", "second")
    assert len(killed) == 2
    assert not any("dashboard/dashboard.py" in command for command in commands)
    assert list(Dataset("spread").rows()) == list(Dataset("alone").rows())
