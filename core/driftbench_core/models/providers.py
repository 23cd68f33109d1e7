"""How the OpenAI-compatible services differ."""

from dataclasses import dataclass

from ..images import ImageLimits


@dataclass(frozen=True)
class Provider:
    url: str
    key_variable: str
    bare_names: tuple[str, ...]  # a model name with no prefix that starts like this belongs here
    token_parameter: str
    images: ImageLimits


PROVIDERS = {
    "openai": Provider(
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        ("gpt-", "chatgpt-", "o1", "o3", "o4"),
        "max_completion_tokens",
        ImageLimits(),
    ),
    "anthropic": Provider(
        "https://api.anthropic.com/v1",
        "ANTHROPIC_API_KEY",
        ("claude-",),
        "max_tokens",
        ImageLimits(max_bytes=3_700_000),  # 5 MB once encoded, the lower of two reported limits
    ),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        ("gemini-",),
        "max_tokens",
        ImageLimits(max_bytes=14_000_000),
    ),
    "dashscope": Provider(
        "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        "DASHSCOPE_API_KEY",
        ("qwen", "qvq-"),
        "max_tokens",
        ImageLimits(max_bytes=7_000_000, min_side=11, max_ratio=200),
    ),
}

# Any other server, named with --base-url. It never gets a provider's key.
OWN_SERVER = Provider("", "DRIFTBENCH_API_KEY", (), "max_tokens", ImageLimits())
