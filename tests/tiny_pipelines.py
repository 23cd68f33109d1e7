"""The real FLUX, Redux and Stable Diffusion pipeline classes, and a text encoder, with tiny random weights."""

import diffusers
import tokenizers
import torch
import transformers


def _tokenizer():
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "story": 1, "false": 2}, unk_token="?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="?", model_max_length=77)


def _clip(width):
    sizes = {"hidden_size": width, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    return transformers.CLIPTextModel(
        transformers.CLIPTextConfig(vocab_size=8, bos_token_id=1, eos_token_id=2, **sizes)
    )


def _vae(latent_channels):
    return diffusers.AutoencoderKL(
        block_out_channels=(4,), latent_channels=latent_channels, norm_num_groups=1, shift_factor=0.0
    )


def save_flux(base, redux):
    """The text widths must stay 4096 and 768: Redux has them built in."""
    torch.manual_seed(0)
    transformer = diffusers.FluxTransformer2DModel(
        in_channels=4,
        num_layers=1,
        num_single_layers=1,
        attention_head_dim=16,
        num_attention_heads=2,
        axes_dims_rope=(4, 4, 8),
        guidance_embeds=True,
    )
    t5 = transformers.T5EncoderModel(
        transformers.T5Config(vocab_size=8, d_model=4096, d_kv=4, d_ff=4, num_layers=1, num_heads=1)
    )
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler()
    diffusers.FluxPipeline(scheduler, _vae(1), _clip(768), _tokenizer(), t5, _tokenizer(), transformer).save_pretrained(
        base
    )
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    diffusers.FluxPriorReduxPipeline(
        transformers.SiglipVisionModel(transformers.SiglipVisionConfig(image_size=16, patch_size=8, **sizes)),
        transformers.SiglipImageProcessorPil(size={"height": 16, "width": 16}),
        diffusers.ReduxImageEncoder(redux_dim=8),
    ).save_pretrained(redux)


def save_stable_diffusion(folder):
    torch.manual_seed(0)
    unet = diffusers.UNet2DConditionModel(
        sample_size=32,
        block_out_channels=(8,),
        layers_per_block=1,
        down_block_types=("DownBlock2D",),
        up_block_types=("UpBlock2D",),
        cross_attention_dim=8,
        norm_num_groups=1,
    )
    scheduler = diffusers.DDIMScheduler(steps_offset=1, clip_sample=False)
    diffusers.StableDiffusionPipeline(
        _vae(4), _clip(8), _tokenizer(), unet, scheduler, None, None, None, False
    ).save_pretrained(folder)


def save_text_encoder(folder):
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=8, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=2
    )
    transformers.BertModel(config).save_pretrained(folder)
    _tokenizer().save_pretrained(folder)
