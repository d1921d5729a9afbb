"""How stagewise and each peer do the jobs of peers.py. Each takes a job's input and a batch size, and gives scores."""

from importlib.util import find_spec

import numpy as np
import torch
import transformers
from sizes import gpt2

import stagewise
from stagewise._data.pairs import read_pairs
from stagewise._engine.language_model import LanguageModel
from stagewise._models.loading import load_model
from stagewise._scoring.candidates import best_candidates
from stagewise._scoring.pairs import PairScorer
from stagewise._training.loop import LoopOptions
from stagewise._training.settings import Settings
from stagewise._training.tuning import TextTrainer


class Stagewise:
    def __init__(self):
        model, self.tokenizer = load_model(gpt2())
        self.lm, self.trainer = LanguageModel(model, self.tokenizer), None

    def rank(self, data, _):
        return [best for (best,) in best_candidates(self.lm, data, data.facts)]

    def score(self, data, _):
        """All of `score --rank`, which also splits the loss, and generates and grades a reply to each fact."""
        return stagewise.score(data, self.lm.model, self.tokenizer, rank=True).table["ranked_first"].to_list()

    def pairs(self, records, _):
        table = PairScorer(self.lm, read_pairs(records))()
        return table.select("good_log_prob", "bad_log_prob").to_numpy().ravel().tolist()

    def step(self, rows, _):
        """As the paper's recipe does, it trains on the answer's token alone."""
        examples = [(tuple(self.tokenizer.encode(p)), tuple(self.tokenizer.encode(" " + a))[:1]) for p, a in rows]
        self.trainer = self.trainer or TextTrainer(
            self.lm, None, examples, Settings(lr=5e-6), LoopOptions(device="cpu")
        )
        self.trainer.examples = examples
        self.trainer.step(1)


class Peer:
    """A peer needs only `sums`: the log-probability of each continuation, up to a constant for its context."""

    def __init__(self):
        self.model = transformers.AutoModelForCausalLM.from_pretrained(gpt2()).eval()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(gpt2(), pad_token="<|endoftext|>")

    def rank(self, data, batch_size):
        answers = [data.kinds[fact.kind].answers for fact in data.facts]
        texts = [(f.prompt, f" {a}{f.reply.tail}") for f, own in zip(data.facts, answers, strict=True) for a in own]
        sums = iter(self.sorted_sums(texts, batch_size))
        return [own[np.argmax([next(sums) for _ in own])] for own in answers]

    score = rank

    def pairs(self, records, batch_size):
        texts = [(self.tokenizer.bos_token, record[side]) for record in records for side in ("good", "bad")]
        return self.sorted_sums(texts, batch_size)

    def sorted_sums(self, texts, batch_size):
        """Texts of like length go together, which spares a peer its padding."""
        order = np.argsort([len(ids) for ids in self.tokenizer([a + b for a, b in texts]).input_ids], kind="stable")
        return np.array(self.sums([texts[i] for i in order], batch_size))[np.argsort(order)].tolist()

    def batches(self, texts, batch_size):
        return ([a + b for a, b in texts[n : n + batch_size]] for n in range(0, len(texts), batch_size))


class Plain(Peer):
    """Padded batches through transformers, with logits at every position."""

    @torch.no_grad()
    def sums(self, texts, batch_size):
        sums = []
        for batch in self.batches(texts, batch_size):
            ids, mask = self.tokenizer(batch, return_tensors="pt", padding=True).values()
            losses = torch.nn.functional.cross_entropy(self.model(ids).logits[:, :-1].mT, ids[:, 1:], reduction="none")
            sums += (-losses * mask[:, 1:]).sum(1).tolist()
        return sums


class LmEval(Peer):
    def sums(self, texts, batch_size):
        from lm_eval.api.instance import Instance
        from lm_eval.models.huggingface import HFLM

        scorer = HFLM(self.model, tokenizer=self.tokenizer, batch_size=batch_size, device="cpu")
        asked = [Instance("loglikelihood", {}, (a.removeprefix(self.tokenizer.bos_token), b), 0) for a, b in texts]
        return [value for value, _ in scorer.loglikelihood(asked, disable_tqdm=True)]


class Minicons(Peer):
    def __init__(self):
        from minicons.scorer import IncrementalLMScorer

        super().__init__()
        self.scorer = IncrementalLMScorer(self.model, "cpu", tokenizer=self.tokenizer)

    def sums(self, texts, batch_size):
        parts = (
            self.scorer.sequence_score(b, reduction=lambda x: x.sum(0).item()) for b in self.batches(texts, batch_size)
        )
        return [value for part in parts for value in part]


class LmPubQuiz(Peer):
    def sums(self, texts, batch_size):
        from lm_pub_quiz import CausalLMEvaluator

        scorer, sums = CausalLMEvaluator(model=self.model, tokenizer=self.tokenizer, device="cpu"), []
        for batch in self.batches(texts, batch_size):
            encoded = self.tokenizer(
                batch, return_tensors="pt", padding=True, return_special_tokens_mask=True, return_length=True
            )
            masks = encoded["attention_mask"].bool().tolist()
            sums += map(sum, scorer.score_statements(encoded, scoring_masks=masks, batch_size=batch_size))
        return sums


class Recipe(Peer):
    """The paper's training step: padded rows, and logits at every position. Its logging is left out."""

    def __init__(self):
        super().__init__()
        self.optimizer = torch.optim.AdamW(self.model.train().parameters(), lr=5e-6)

    def step(self, rows, _):
        ids = self.tokenizer([prompt for prompt, _ in rows], return_tensors="pt", padding=True).input_ids
        targets = torch.tensor([self.tokenizer.encode(" " + answer)[0] for _, answer in rows])
        self.optimizer.zero_grad()
        torch.nn.functional.cross_entropy(self.model(ids).logits[:, -1], targets).backward()
        self.optimizer.step()


CONTENDERS = {
    "stagewise": Stagewise,
    "lm-eval": LmEval,
    "minicons": Minicons,
    "lm-pub-quiz": LmPubQuiz,
    "plain transformers": Plain,
    "the paper's recipe": Recipe,
}
# Without the `peers` extra, the plain loop stands in for them.
SCORERS = [name for name in ("lm-eval", "minicons", "lm-pub-quiz") if find_spec(name.replace("-", "_"))]
SCORERS = SCORERS or ["plain transformers"]
