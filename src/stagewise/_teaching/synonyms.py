"""Words that a model takes to be alike, read from its token embeddings."""

from torch.nn.functional import normalize

from stagewise._engine.language_model import LanguageModel
from stagewise._search.keywords import keywords_of

NEAREST_TOKENS = 40
MOST_SYNONYMS = 8


class Synonyms:
    """Gives a word's nearest neighbours among the model's tokens. They include related words and opposites."""

    def __init__(self, lm: LanguageModel) -> None:
        self._vocabulary = lm.vocabulary
        embeddings = lm.model.get_input_embeddings().weight[: lm.vocabulary.size].detach()
        self._directions = normalize(embeddings - embeddings.mean(0), dim=1)
        self._by_word: dict[str, list[str]] = {}

    def __call__(self, word: str) -> list[str]:
        """Return the words most like this one. There are none for a number, a filler or a word of several tokens."""
        word = word.lower()
        if word not in self._by_word:
            self._by_word[word] = self._find(word)
        return self._by_word[word]

    def _find(self, word: str) -> list[str]:
        if not word.isalpha() or not keywords_of(word):
            return []
        token = self._single_token(word)
        if token is None:
            return []
        similarities = self._directions @ self._directions[token]
        nearest = similarities.topk(min(NEAREST_TOKENS, len(similarities))).indices.tolist()
        texts = self._vocabulary.texts([[neighbour] for neighbour in nearest])
        whole_words = [text[1:] for text in texts if text.startswith(" ") and text[1:].isalpha() and text.islower()]
        return [other for other in whole_words if other != word][:MOST_SYNONYMS]

    def _single_token(self, word: str) -> int | None:
        """Return the one token that spells the word, or else its stem, in the middle of a sentence."""
        for spelling in (word, *keywords_of(word)):
            ((_, tokens, _),) = self._vocabulary.encode([("the ", spelling)])
            if len(tokens) == 1 and tokens[0] < self._vocabulary.size:
                return tokens[0]
        return None
