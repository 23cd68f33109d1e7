"""How the OpenAI-compatible services differ."""

from dataclasses import dataclass

from ..calls.service_errors import Cause, Rule
from ..images import ImageLimits

# Gateways pass on the errors of whichever service is behind them, so these hold for every server. A rule reads the
# message only where its service gives two causes one status and code. No rule is needed for an error that every
# request gets: that stops the run anyway.
COMMON_ERRORS = (
    Rule(Cause.NO_CREDIT, [400, 403, 429], "insufficient_quota|billing_\\w+|arrearage|\\w*(spend|usage)_limit\\w*"),
    Rule(Cause.NO_CREDIT, range(400, 500), r"\w*budget\w*"),  # gateways
    Rule(Cause.NO_CREDIT, [400], message="credit balance"),  # Anthropic
    Rule(Cause.NO_CREDIT, [429], "RESOURCE_EXHAUSTED", "spending cap|prepayment"),  # Gemini
    Rule(Cause.NO_QUOTA, [429], "RESOURCE_EXHAUSTED", r"limit: 0\b"),
    Rule(Cause.NO_QUOTA, [429], r"\w+PerDay.*"),
    Rule(Cause.THIS_REQUEST, [429], message="request too large"),  # OpenAI: no wait would make it fit
    Rule(Cause.BAD_KEY, [400], "invalid_api_key|API_KEY_INVALID"),
    Rule(Cause.BAD_KEY, [400], message="api key not valid|valid api key"),  # Gemini
    Rule(Cause.WRONG_ADDRESS, [400], "model_not_found"),
    Rule(Cause.WRONG_ADDRESS, [400], message="^(unknown|invalid) model"),
    Rule(Cause.WRONG_ADDRESS, [400], message="unexpected endpoint|pinned to"),  # LM Studio; transformers serve
    Rule(Cause.NO_IMAGES, [400], message="not a multimodal model"),  # vLLM
    Rule(
        Cause.REFUSAL,
        [400],
        "content_filter|content_policy_violation|invalid_prompt|moderation_blocked|data_?inspection_?failed",
    ),
    Rule(Cause.REFUSAL, [400], "invalid_request_error", "content filtering policy"),  # Anthropic
    Rule(Cause.REFUSAL, [400], "400|INVALID_ARGUMENT", "PROHIBITED_CONTENT"),  # Gemini
    Rule(Cause.REFUSAL, [403], "403", "moderation"),  # OpenRouter
)

FLEX, PROMPT_CACHE = "flex", "prompt_cache_options"
TIER_FACTORS: dict[str | None, float] = {"batch": 0.5, FLEX: 0.5, "priority": 2, "fast": 2}  # of the ordinary price
ONE_PRICE_DOMAINS = ("anthropic.com", "aliyuncs.com", "groq.com")  # `service_tier` changes no price there


@dataclass(frozen=True)
class Provider:
    url: str
    key_variable: str
    bare_names: tuple[str, ...]  # a model name with no prefix that starts like this belongs here
    token_parameter: str
    images: ImageLimits
    errors: tuple[Rule, ...] = COMMON_ERRORS  # the first that fits decides
    domain: str | None = None  # its other regions, named with --base-url, are under this and have its errors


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
        "max_completion_tokens",  # its max_tokens does not limit thinking
        ImageLimits(max_bytes=7_000_000, min_side=11, max_ratio=200),
        (Rule(Cause.RATE_LIMIT, [429], "insufficient_quota"), *COMMON_ERRORS),
        ".aliyuncs.com",
    ),
}

# Any other server, named with --base-url. It never gets a provider's key. llama.cpp and LM Studio cannot read WebP.
OWN_SERVER = Provider("", "DRIFTBENCH_API_KEY", (), "max_tokens", ImageLimits(takes_webp=False))
