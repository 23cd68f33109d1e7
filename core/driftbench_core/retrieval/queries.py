"""LEMMA's search queries for a caption: a headline and two questions."""

from ..models import Field, Reply
from ..models.json_reply import last_object
from ..text import replace_surrogates, single_line

QUERY_FORM = (Field("headline"), Field("question_1"), Field("question_2"))


def read_queries(reply: Reply, caption: str) -> list[str]:
    """Read the queries, headline first. Without a headline the caption is used, so there is always a search."""
    fields = last_object(reply)
    texts = [fields.get(key) for key in ("headline", "question1", "question2")]
    headline, *questions = (replace_surrogates(single_line(text)) if isinstance(text, str) else "" for text in texts)
    return [query[:400] for query in dict.fromkeys([headline or single_line(caption), *questions]) if query]
