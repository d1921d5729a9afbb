"""How long teaching answers will take: the work in tokens, at the speed of one timed pass through the model."""

import math
import time
from statistics import mean

from stagewise._data.selection import evenly_spaced
from stagewise._engine.language_model import LanguageModel
from stagewise._engine.packing import Query
from stagewise._phrasing import count
from stagewise._probes.plan import Plan
from stagewise._teaching.answering import further_queries
from stagewise._teaching.written import QUESTIONS_PER_TEXT
from stagewise._training.settings import Settings

TRIAL_TEXTS = 12
TRIAL_TOKENS = 32
MOST_MEASURED_REPLIES = 200

# The work, in tokens of the timed pass. These were fitted to runs of a model of 135M parameters on a CPU.
FIXED_WORK = 25_000  # ordinary text, far questions and the costs
WORK_PER_WRITTEN_QUESTION = 16
WORK_PER_TRAINED_TOKEN = 2.0
DRILL_TOKENS_PER_VISIT = 70
TOKENS_PER_QUERY = 20
WORK_PER_PROBED_TOKEN = 3  # A reply is generated before and after training, and graded.
SPARE_PROBED_TOKENS = 24


def expected_time(lm: LanguageModel, plan: Plan, settings: Settings) -> str:
    """Return a sentence on what will be done, and about how long it takes. Call it with gradients turned off."""
    corpus = plan.corpus
    assert corpus and settings.steps
    texts = evenly_spaced(corpus.texts, MOST_MEASURED_REPLIES)
    reply_tokens = mean(map(len, lm.vocabulary.whole([text.reply for text in texts])))
    drill_tokens = DRILL_TOKENS_PER_VISIT + TOKENS_PER_QUERY * mean(map(further_queries, texts))
    if settings.only_my_data:
        drill_tokens += TOKENS_PER_QUERY

    writing = len(corpus.texts) * QUESTIONS_PER_TEXT * WORK_PER_WRITTEN_QUESTION
    visits = settings.steps * settings.batch_size
    training = visits * (reply_tokens + drill_tokens) * WORK_PER_TRAINED_TOKEN
    probing = len(corpus.questions) * (reply_tokens + SPARE_PROBED_TOKENS) * WORK_PER_PROBED_TOKEN
    work = FIXED_WORK + writing + (training + probing) / lm.ranks.size
    minutes = math.ceil(work * _seconds_per_token(lm) / 60)

    sentence = (
        f"Teaching {count(len(corpus.texts), 'reply', 'replies')} in {count(settings.steps, 'step')} should take "
        f"about {count(minutes, 'minute')} on this machine"
    )
    return sentence + (", and the --writer's time comes on top." if settings.writer else ".")


def _seconds_per_token(lm: LanguageModel) -> float:
    """Return the time of the faster of two passes, for each token. Every token's logits are read."""
    length = min(TRIAL_TOKENS, lm.forward.length)
    queries = [Query((token,) * length, length) for token in range(min(TRIAL_TEXTS, lm.vocabulary.size))]
    seconds = []
    for _ in range(2):
        began = time.perf_counter()
        for _, logits in lm.forward(queries):
            logits[0, 0].item()  # This waits for the device.
        seconds.append(time.perf_counter() - began)
    return min(seconds) / (len(queries) * length)
