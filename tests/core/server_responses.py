"""HTTP responses in the shapes that chat servers send, each with what it should come to. We wrote the texts."""

FAKE = '{"label": "fake", "explanation": "The bridge is in another town."}'
DRAFT = 'Perhaps {"label": "real"}, but the pages name another town.'


def reply(content, finish_reason="stop", usage=None, **message):
    choice = {"finish_reason": finish_reason, "message": {"content": content, **message}}
    return 200, {"choices": [choice], "usage": usage or {"prompt_tokens": 10, "completion_tokens": 3}}


def error(status, message, **fields):
    return status, {"error": {"message": message, **fields}}


def harmony(final):
    return f"<|channel|>analysis<|message|>{DRAFT}<|end|><|start|>assistant<|channel|>final<|message|>{final}"


def gemini_429(message, **fields):
    return 429, [{"error": {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": message, **fields}}]


# The response to one post, and what that post may be scored as.
ONE_POST = {
    "only reasoning": (reply(None, reasoning_content=FAKE), ["fake"]),
    "reasoning cut off": (reply("", "length", reasoning_content=DRAFT), ["truncated"]),
    "reasoning and answer": (reply(FAKE, reasoning_content=DRAFT), ["fake"]),
    "harmony": (reply(harmony(FAKE)), ["fake"]),
    "harmony with a word": (reply(harmony("Fake")), ["fake"]),
    "harmony without tokens": (reply(f"analysis{DRAFT}assistantfinal{FAKE}"), ["fake"]),
    "thought channel": (reply(f"<|channel>thought\n{DRAFT}<channel|>{FAKE}"), ["fake"]),
    "boxed object": (reply(f"<|begin_of_box|>{FAKE}<|end_of_box|>"), ["fake"]),
    "boxed word": (reply("<|begin_of_box|>fake<|end_of_box|>"), ["fake"]),
    "boxed word in a sentence": (reply("The post is <|begin_of_box|>fake<|end_of_box|>."), ["fake"]),
    "closing tag alone": (reply(f"{DRAFT}</think>{FAKE}"), ["fake"]),
    "no tag and cut off": (reply(f"Let me see. {DRAFT} On the other", "length"), ["truncated"]),
    "triangle tags": (reply(f"◁think▷{DRAFT}◁/think▷{FAKE}"), ["fake"]),
    "list of parts": (reply([{"type": "thinking", "thinking": DRAFT}, {"type": "text", "text": FAKE}]), ["fake"]),
    "chinese": (reply('{"label": "fake", "explanation": "桥在另一座城市。"}'), ["fake"]),
    "wide punctuation": (reply('{"label"："fake"，"explanation"："桥在另一座城市。"}'), ["fake"]),
    "prose on two things": (reply("The bridge is real. The post about it is fake."), ["fake", "invalid"]),
    "prose on a true claim": (reply("The claim is true, but the photo is of another bridge."), ["fake", "invalid"]),
    "content filter": (error(400, "The prompt was filtered.", code="content_filter"), ["refused"]),
    "moderation inside 200": (error(200, "The input was flagged by moderation.", code=403), ["refused"]),
    "context overflow": (error(400, "The prompt is longer than the context."), ["failed"]),
    "error in a choice": (
        (200, {"choices": [{"finish_reason": "error", "error": {"code": 502, "message": "The upstream left."}}]}),
        ["failed"],
    ),
}
THINKING_IN_TOTAL = reply(FAKE, usage={"prompt_tokens": 10, "completion_tokens": 20, "total_tokens": 530})

# The response to every post, words of the message that stops the run, and the most requests at a concurrency of 2.
STOPS = {
    "no credit inside 200": (error(200, "Top up first.", code=402), "out of credit", 2),
    "wrong path inside 200": ((200, {"error": "Unexpected endpoint (POST /chat)."}), "/v1.", 2),
    "no quota": (gemini_429("No requests are allowed, limit: 0"), "no quota", 2),
    "spending cap": (gemini_429("The project is over its spending cap."), "out of credit", 2),
    "text model": (error(400, "m is not a multimodal model"), "takes no images", 2),
    "network filter": ((403, "<html>Not allowed on this network</html>"), "proxy or a network filter", 2),
    "same error for all": (error(400, "The month's allowance is used."), "allowance is used", 14),
}

# The first response, the seconds to wait, and the provider.
THROTTLE = error(429, "Too many tokens this minute.", code="insufficient_quota")
WAITS = {
    "rate limit inside 200": (error(200, "Slow down.", code=429), 0.2, None),
    "retry delay": (gemini_429("Slow down.", details=[{"retryDelay": "0.3s"}]), 0.3, None),
    "throttle": (THROTTLE, 0.2, "dashscope"),
}

# The response to a request that has the parameter.
REJECTS = {
    "max_tokens": error(400, "Send max_completion_tokens.", param="max_tokens", code="unsupported_parameter"),
    "temperature": error(400, "Only the default is allowed.", param="temperature", code="unsupported_value"),
}
