"""Tell documents and FAQs, which are taught as answers, from facts, and put a FAQ's rows into chats."""

from collections import Counter
from dataclasses import replace

from stagewise._data.corpus import (
    TRAINED,
    Corpus,
    Fact,
    Reply,
    Text,
    Untrained,
    prompt_key_of,
)
from stagewise._data.costs.prompts import closing_space, is_question, with_subjects
from stagewise._data.formats.raw_turns import raw_exchanges
from stagewise._data.prose_pieces import word_count
from stagewise._teaching.queries import words_of
from stagewise._text.sentences import ends_as_statement

MOST_BARE_ANSWER_WORDS = 4
LEAST_SENTENCE_WORDS = 4


def asks_questions(data: Corpus) -> bool:
    """Tell whether most of the trained prompts ask for a reply. That holds for documents too, which have none.

    A prompt with no question mark, such as "Opening hours", does so if its answer is a sentence of its own.
    """
    trained = [question for question in data.questions if question.group == TRAINED]
    asking = [question for question in trained if is_question(data, question) or _is_sentence(question.answers[0])]
    return 2 * len(asking) >= len(trained)


def _is_sentence(text: str) -> bool:
    return text[:1].isupper() and word_count(text) >= LEAST_SENTENCE_WORDS and ends_as_statement(text)


def is_for_answering(data: Corpus) -> bool:
    """Tell whether the data is documents or a FAQ, and not mostly one sort of fact on many subjects.

    Such a fact has a subject, and either a bare answer or a reply that is worded as another fact's is.
    """
    if data.is_queries:
        return True
    if _has_raw_turns(data):
        return False
    prompted_facts = with_subjects([fact for fact in data.group(TRAINED) if fact.prompt])
    facts = [fact for fact in prompted_facts if fact.subject]
    wordings = [_words_before_answer(fact) for fact in facts]
    uses = Counter(wordings)
    of_one_sort = set()
    for fact, wording in zip(facts, wordings, strict=True):
        is_bare = word_count(fact.whole_replies[0]) <= MOST_BARE_ANSWER_WORDS
        if is_bare or (wording and uses[wording] > 1):
            of_one_sort.add(prompt_key_of(fact))
    return asks_questions(data) and 2 * len(of_one_sort) <= len(data.texts)


def _has_raw_turns(data: Corpus) -> bool:
    """Tell whether prompts hold a template's own text, as in "User: … Assistant:", which no query would have."""
    return any(any(raw_exchanges(f"{text.prompt} reply")) for text in data.texts if text.prompt and text.turns is None)


def _words_before_answer(fact: Fact) -> str:
    """Return what a fact's reply says before the answer, without the words of its subject."""
    lead = fact.reply.lead if fact.reply else ""
    subject_words = set(words_of(fact.subject))
    return " ".join(word for word in words_of(lead) if word not in subject_words)


def as_chats(data: Corpus) -> Corpus:
    """Return the corpus with its rows as chats, unless the user has given them a format of their own."""
    has_closing_space = any(closing_space(text.prompt) for text in data.texts)
    if data.prefix or data.join is not None or has_closing_space or _has_raw_turns(data):
        return data

    def text_as_chat(text: Text) -> Text:
        return text._replace(turns=text.turns or ()) if text.prompt else text

    def fact_as_chat(fact: Fact) -> Fact:
        reply = fact.reply or Reply("", "", None)
        return replace(fact, reply=reply._replace(turns=fact.turns or ())) if fact.prompt else fact

    return replace(
        data,
        texts=tuple(text_as_chat(text) for text in data.texts),
        facts=tuple(fact_as_chat(fact) for fact in data.facts),
        untrained=tuple(Untrained(text_as_chat(text), group) for text, group in data.untrained),
    )
