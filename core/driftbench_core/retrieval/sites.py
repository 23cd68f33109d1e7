"""Sites whose pages are left out of evidence."""

import re
from collections.abc import Mapping
from typing import Any

_FACT_CHECKERS = (
    "snopes|politifact|fullfact|full fact|leadstories|lead stories|checkyourfact|africacheck|truthorfiction|factly"
    "|newschecker|boomlive|altnews|misbar|hoaxorfact|hoax-slayer|verifythis|correctiv|maldita|newtral|mimikama"
    "|logicallyfacts|polygraph\\.info|teyit|factuel\\.afp|observers\\.france24"
)
# Newsrooms keep their checks in a section, which shows in the address or the title.
_FACT_CHECK = re.compile(rf"\b({_FACT_CHECKERS})\b|fact[\s_-]?check|webqoof", re.I)

_UNTRUSTED = (
    "reddit|weibo|twitter|x|tiktok|douyin|instagram|taobao|jd|amazon|ebay|imdb|douban|steamcommunity|ixigua"
    "|bilibili|netflix|facebook|pinterest"
)
_UNTRUSTED_URL = re.compile(rf"^\w+://([\w-]+\.)*({_UNTRUSTED})\.com([:/?#]|$)", re.I)


def is_fact_check(item: Mapping[str, Any]) -> bool:
    """Whether a page is a fact check. Those tend to state the label, which a detector could copy."""
    return any(_FACT_CHECK.search(item.get(part) or "") for part in ("url", "source", "title"))


def is_untrusted(item: Mapping[str, Any]) -> bool:
    """Whether a page is on one of the social and shopping sites that LEMMA drops."""
    return bool(_UNTRUSTED_URL.match(item.get("url") or ""))
