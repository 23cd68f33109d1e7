"""Chat models with tiny random weights, one token a character, and any template."""

import string

import tokenizers
import torch
import transformers

TURNS = "{% for message in messages %}<|user|>{{ message.content }}<|end|>{% endfor %}<|assistant|>"
TURNS_WITH_TOOLS = (
    "{% for tool in tools or [] %}[{{ tool.function.name }}]{% endfor %}"
    "{% for message in messages %}{{ message.role }}: {{ message.content }}"
    "{% for call in message.tool_calls or [] %}"
    "{{ call.function.name }}({{ call.function.arguments.query }}){% endfor %}"
    "<|end|>{% endfor %}<|assistant|>"
)


def save_vision_model(folder, processor_of):
    """Save an Idefics3 model with the processor of another, set to 32-pixel images of four tokens."""
    processor = transformers.AutoProcessor.from_pretrained(processor_of, image_seq_len=4)
    processor.image_processor.size, processor.image_processor.max_image_size = (
        {"longest_edge": 64},
        {"longest_edge": 32},
    )
    processor.save_pretrained(folder)
    tokenizer = processor.tokenizer
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes["initializer_range"] = 0.5
    torch.manual_seed(0)
    config = transformers.Idefics3Config(
        vision_config=sizes | {"image_size": 32, "patch_size": 8},
        text_config=sizes | {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id},
        image_token_id=processor.image_token_id,
        pad_token_id=tokenizer.pad_token_id,
        scale_factor=2,
    )
    transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)


def save_chat_model(folder, template=TURNS, kind="llama", special_tokens=(), **settings):
    """Returns the model, which can be altered and saved again."""
    vocabulary = {token: number for number, token in enumerate(dict.fromkeys("!" + string.printable))}
    characters = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [], unk_token="?"))
    characters.decoder = tokenizers.decoders.Fuse()
    characters.add_special_tokens(["<|user|>", "<|assistant|>", *special_tokens])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=characters, eos_token="<|end|>", chat_template=template
    )
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=len(tokenizer),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=2,
        initializer_range=0.5,  # large, so that a wrong position changes the reply
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.eos_token_id,
        **settings,
    )
    model = transformers.AutoModelForCausalLM.from_config(config).requires_grad_(False).eval()
    model.save_pretrained(folder)
    return model
