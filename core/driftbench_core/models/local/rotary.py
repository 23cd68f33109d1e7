"""Rotary scaling that depends on a sequence's length: LongRoPE and dynamic NTK."""

from typing import Any


def switch_length(config: Any) -> int | None:
    """The length at which the scaling changes, if it does.

    transformers scales a batch by its longest row. So a row of this length can share no batch and no prefix.
    """
    config = config.get_text_config()
    parameters = getattr(config, "rope_parameters", None) or {}
    by_layer_type = [value for value in parameters.values() if isinstance(value, dict)]
    lengths = [
        rope["original_max_position_embeddings"] if kind == "longrope" else config.max_position_embeddings
        for rope in by_layer_type or [parameters]
        if (kind := rope.get("rope_type", "")) == "longrope" or "dynamic" in kind
    ]
    return min(lengths, default=None)
