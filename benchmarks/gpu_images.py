"""On a GPU: python benchmarks/gpu_images.py

The image stage against batches of the same work, on FLUX.1 [dev] and Redux at full size with random weights.
"""

import time

import diffusers
import tokenizers
import torch
import transformers

from data import jpeg
from driftbench_builder.generate.images.generator import DiffusionConfig, ImageGenerator, ImageJob
from driftbench_core import images
from measure import show

STEPS, IMAGES = 10, 8  # the recipe takes 50 steps, each as long as one of these


def pipelines():
    def tokenizer(length):
        words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0}, unk_token="?"))
        return transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="?", model_max_length=length)

    torch.set_default_dtype(torch.bfloat16)
    with torch.device("cuda"):
        blocks = {"down_block_types": ("DownEncoderBlock2D",) * 4, "up_block_types": ("UpDecoderBlock2D",) * 4}
        sizes = {"block_out_channels": (128, 256, 512, 512), "layers_per_block": 2, "latent_channels": 16}
        vae = diffusers.AutoencoderKL(**blocks, **sizes, shift_factor=0.1159)
        clip = transformers.CLIPTextConfig(hidden_size=768, intermediate_size=3072, num_attention_heads=12)
        t5 = transformers.T5Config(
            d_model=4096, d_ff=10240, num_layers=24, num_heads=64, feed_forward_proj="gated-gelu"
        )
        siglip = transformers.SiglipVisionConfig(
            hidden_size=1152,
            intermediate_size=4304,
            num_hidden_layers=27,
            num_attention_heads=16,
            image_size=384,
            patch_size=14,
        )
        parts = [transformers.CLIPTextModel(clip).eval(), tokenizer(77), transformers.T5EncoderModel(t5).eval()]
        parts += [tokenizer(512), diffusers.FluxTransformer2DModel(guidance_embeds=True)]
        prior = transformers.SiglipVisionModel(siglip), diffusers.ReduxImageEncoder()
    torch.set_default_dtype(torch.float32)
    flux = diffusers.FluxPipeline(diffusers.FlowMatchEulerDiscreteScheduler(), vae, *parts)
    flux.set_progress_bar_config(disable=True)
    processor = transformers.SiglipImageProcessorPil(size={"height": 384, "width": 384})
    return flux, diffusers.FluxPriorReduxPipeline(prior[0], processor, prior[1])


def seconds_per_image(work):
    torch.cuda.reset_peak_memory_stats()
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) / IMAGES, torch.cuda.max_memory_allocated() / 1e9


def compare(flux, redux, side, photo):
    config = DiffusionConfig("flux", "", {"num_inference_steps": STEPS}, side)
    generator = ImageGenerator(config, config)
    generator._text_to_image, generator._variation_pipeline = flux, redux

    def one_at_a_time():
        for seed in range(IMAGES):
            generator.generate(ImageJob(photo, None, seed))

    def in_batches(size):
        for _ in range(IMAGES // size):
            priors = [dict(redux(images.decode(photo))) for _ in range(size)]
            embeddings = {name: torch.cat([prior[name] for prior in priors]) for name in priors[0]}
            flux(width=side, height=side, num_inference_steps=STEPS, **embeddings)

    generator.generate(ImageJob(photo, "A caption, which also warms up.", 0))
    yield "the image stage, one at a time", *seconds_per_image(one_at_a_time)
    for size in (1, 4, 8):
        yield f"bare pipeline, batches of {size}", *seconds_per_image(lambda size=size: in_batches(size))


flux, redux = pipelines()
photo = jpeg("astronaut.png", (800, 800))
table = [[side, *row] for side in (1024, 512) for row in compare(flux, redux, side, photo)]
parameters = sum(weights.numel() for weights in flux.transformer.parameters()) / 1e9
title = f"{torch.cuda.get_device_name()}, {parameters:.1f}B parameters, {STEPS} steps"
show(title, ["Side", "Drawn by", "Seconds an image", "Peak GB"], table)
