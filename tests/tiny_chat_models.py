"""Chat models with tiny random weights, one token a character, and any template."""

import string

import tokenizers
import torch
import transformers

TURNS = "{% for message in messages %}<|user|>{{ message.content }}<|end|>{% endfor %}<|assistant|>"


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
