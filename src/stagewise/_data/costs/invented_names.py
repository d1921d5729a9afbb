"""Put invented names into a question, in place of what it asks about."""

import random
from collections.abc import Sequence

import regex

from stagewise._data.corpus import Corpus, Question
from stagewise._text.names import WHOLE_NAME
from stagewise._text.scripts import is_unspaced
from stagewise._text.words import stands_in, whole_words_pattern

# An invented name has at most this many words, however many the topic has.
MOST_WORDS = 2

# Where a name can go before a noun, as in "the Velith office".
_BEFORE_NOUN = regex.compile(r"\b(?:the|an?|my|your|our|this) (?=\p{Ll})(?!same|most|best|first|last|next|other)")
# An invented word takes one syllable from each of the three.
_SYLLABLES = (
    ("Vel", "Tarn", "Brex", "Quor", "Zem", "Halv", "Drov", "Plim", "Kesk", "Norv", "Fend", "Mulv"),
    ("a", "e", "i", "o", "u"),
    ("nth", "vik", "lor", "dra", "sk", "mar", "tz", "quin"),
)
_HAN_SYLLABLES = ("岚砚澹翊珩邈", "溟璟霁骐樾晟", "坞澜琅岫")


def topics_of(data: Corpus, question: Question) -> list[str]:
    """Return what a question asks about: its subject, or else its names."""
    prompt = question.prompt
    for item in question.items:
        subject = data.facts[item].subject
        if subject and stands_in(subject, prompt):
            return [subject]
    if is_unspaced(prompt):
        return _first_chinese_noun(prompt)
    if prompt.istitle() or prompt.isupper():  # its capitals do not show its names
        return []
    return WHOLE_NAME.findall(prompt)


def _first_chinese_noun(prompt: str) -> list[str]:
    import rjieba

    nouns = [word for word, part_of_speech in rjieba.tag(prompt) if part_of_speech.startswith("n")]
    return nouns[:1]


def has_room_for_name(prompt: str) -> bool:
    """Tell whether the prompt has a noun before which a name can go."""
    return _BEFORE_NOUN.search(prompt) is not None


class NameInventor:
    """Invents names that the data does not hold. The same data always gets the same ones."""

    def __init__(self, data: Corpus) -> None:
        exchanges = [f"{question.prompt}\n{question.answers[0]}" for question in data.questions]
        self._text_of_data = "\n".join(exchanges).casefold()
        self._random = random.Random(0)

    def word(self, syllables: Sequence[Sequence[str]] = _SYLLABLES) -> str:
        """Return an invented word. It is lengthened until the data does not hold it."""
        word = "".join(self._random.choice(choices) for choices in syllables)
        while word.casefold() in self._text_of_data:
            word += self._random.choice(syllables[-1])
        return word

    def rewrite(self, prompt: str, topics: list[str]) -> str:
        """Replace each topic wherever it stands in the prompt. With no topic, put a name before its first noun."""
        if not topics:
            return _BEFORE_NOUN.sub(self._article_with_name, prompt, count=1)
        invented = {topic: self._name_like(topic) for topic in topics}
        pattern = regex.compile(r"\L<topics>", topics=topics) if is_unspaced(prompt) else whole_words_pattern(topics)
        return pattern.sub(lambda topic: invented[topic[0]], prompt)

    def _article_with_name(self, match: regex.Match) -> str:
        article = match[0].replace("an ", "a ")  # every invented word opens with a consonant
        return f"{article}{self.word()} "

    def _name_like(self, topic: str) -> str:
        """Invent a name in the topic's script and letter case."""
        if is_unspaced(topic):
            return self.word(_HAN_SYLLABLES)
        if topic.islower():
            return self.word().lower()
        length = min(len(topic.split()), MOST_WORDS)
        return " ".join(self.word() for _ in range(length))
