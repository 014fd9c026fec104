"""Replies that need no search and no LLM."""

import re

NOT_KNOWN = "Sorry, I do not know that. Please ask me something else."

# The whole utterance must match: "thanks, and when do you open?" is a question.
_REPLIES = {
    r"": "Sorry, I did not catch that.",
    r"(\w+ )?(thanks|thank you)( (very|so) much| a lot)?": "You're welcome.",
    r"(thanks |thank you )?(good ?bye|bye( bye)?)": "Goodbye.",
    r"hello|hi|good (morning|afternoon|evening)": "Hello. How can I help?",
}


def canned_reply(utterance: str) -> str | None:
    words = " ".join(re.findall(r"[\w']+", utterance.lower()))
    return next((reply for said, reply in _REPLIES.items() if re.fullmatch(said, words)), None)
