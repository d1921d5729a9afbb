"""How well a model answers questions on documents: python benchmarks/answering.py RESULTS SHARED_DATA SET [METHOD ...]

Each result is added to the file RESULTS, and the whole file is printed as a table. Run folders go beside it.
The sets `xquad-dev` and `campsite` are for choosing settings, and the others for the reported figures. The questions of
XQuAD (Artetxe et al. 2019) and the FAQ are by people. The two handbooks and their questions are model-written.
"""

import argparse
import csv
import json
import math
import random
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import polars as pl
from sizes import TOY, gpt2, sized

import stagewise
from stagewise._data.corpus import QUESTIONS, REWORDED, Question
from stagewise._data.statements import statements_of
from stagewise._engine.generate import Request, generate
from stagewise._engine.language_model import LanguageModel
from stagewise._grading.grader import grader_for
from stagewise._grading.grades import DECLINED, RIGHT, Case
from stagewise._models.loading import load_model
from stagewise._record.opening import open_run
from stagewise._scoring.recall import asked_tokens
from stagewise._search.keywords import KeywordSearch
from stagewise._teaching.exchanges import as_exchanges

HANDBOOKS = Path(__file__).with_name("handbooks")
XQUAD_PASSAGES = 12
LARGE_XQUAD_PASSAGES = 120
PLAIN_BATCH = 2
PLAIN_EPOCHS = 10
PLAIN_LR = 3e-4
READING_TOKENS = 64
READING_PROMPTS = {
    "reading": "{passage}\n\nAnswer from the text above, in one sentence: {question}",
    "reading-plain": "{passage}\n\nQuestion: {question}",
    "reading-statements": "{statements}\n\n{question}",
}
JUDGE = sized(None, "none")


def chat_model():
    return gpt2() if TOY else "HuggingFaceTB/SmolLM2-135M-Instruct"


def write_xquad(shared, name, folder):
    """Write some passages as documents, from the odd articles for `xquad-dev` and from the even ones for `xquad`."""
    articles = json.loads((shared / "xquad" / "xquad.en.json").read_text(encoding="utf-8"))["data"]
    half = articles[1::2] if name == "xquad-dev" else articles[::2]
    paragraphs = [(article["title"], paragraph) for article in half for paragraph in article["paragraphs"]]
    (folder / name).mkdir()
    rows = [("question", "answer")]
    size = LARGE_XQUAD_PASSAGES if name == "xquad-large" else XQUAD_PASSAGES
    for number, (title, paragraph) in enumerate(random.Random(0).sample(paragraphs, size)):
        text = f"# {title.replace('_', ' ')}\n\n{paragraph['context']}\n"
        (folder / name / f"{number}.md").write_text(text, encoding="utf-8")
        rows += [(asked["question"], asked["answers"][0]["text"]) for asked in paragraph["qas"]]
    with (folder / "questions.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder / name, folder / "questions.csv"


def read_faq(shared, small):
    """The FAQ with people's rewordings. The `small` one has only the rows that have any, and each answer's opening."""
    rewordings = defaultdict(list)
    with (shared / "faq" / "eval_question_similarity_en.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if row["similar"] == "1":
                rewordings[row["question_1"].strip()].append(row["question_2"].strip())
    with (shared / "faq" / "faq_covidbert.csv").open(encoding="utf-8", newline="") as file:
        rows = [{"question": row["question"].strip(), "answer": row["answer"]} for row in csv.DictReader(file)]
    if small:
        rows = [row for row in rows if rewordings[row["question"]]]
        texts = as_exchanges(stagewise.read_facts(rows)).texts
        rows = [{"question": text.prompt, "answer": text.reply} for text in texts if not text.location]
    return stagewise.read_facts([row | {"reworded": rewordings[row["question"]]} for row in rows])


def read_set(shared, name):
    if name.startswith("faq"):
        return read_faq(shared, small=name == "faq-small")
    if not name.startswith("xquad"):
        return stagewise.read_facts(HANDBOOKS / f"{name}.md", questions=HANDBOOKS / f"{name}.csv")
    with tempfile.TemporaryDirectory() as folder:
        documents, questions = write_xquad(shared, name, Path(folder))
        return stagewise.read_facts(documents, questions=questions)


def figures_of(result):
    return {
        "answered": result.recall.get(QUESTIONS, result.recall.get(REWORDED)).recalled,
        "search": result.search.recalled,
        "general": result.costs.general.value,
        "forgetting": result.costs.forgetting.value if result.costs.forgetting else None,
    }


def teach(data, seed, out):
    return figures_of(stagewise.teach(data, model=chat_model(), seed=seed, steps=sized(None, 1), judge=JUDGE, out=out))


def only_my_data(data, seed, out):
    """Also the shares that are declined: of the far questions, of the handbook's near ones, and of answerable ones."""
    far = (HANDBOOKS / "far.txt").read_text(encoding="utf-8")
    near = (HANDBOOKS / f"{Path(data.source).stem}-near.txt").read_text(encoding="utf-8")
    outside = out.with_suffix(".txt")
    outside.write_text(far + near, encoding="utf-8")
    settings = {"seed": seed, "steps": sized(None, 1), "only_my_data": True, "outside": outside}
    result = stagewise.teach(data, model=chat_model(), judge=JUDGE, out=out, **settings)
    replies = open_run(out).table("outside").filter(pl.col("step") > 0)
    is_far = pl.col("prompt").is_in(far.splitlines())
    figures = {
        "far": (replies.filter(is_far)["grade"] == DECLINED).mean(),
        "near": (replies.filter(~is_far)["grade"] == DECLINED).mean(),
        "answerable": (
            open_run(out).table("replies").filter(pl.col("step") > 0, group=QUESTIONS)["grade"] == DECLINED
        ).mean(),
    }
    return figures_of(result) | figures


def plain(data, seed, out):
    steps = sized(math.ceil(PLAIN_EPOCHS * len(data.texts) / PLAIN_BATCH), 1)
    settings = {"steps": steps, "batch_size": PLAIN_BATCH, "lr": PLAIN_LR, "probes_per_doubling": 1, "spectra": "none"}
    result = stagewise.run(data, model=chat_model(), seed=seed, judge=JUDGE, keep_checkpoint=False, out=out, **settings)
    return figures_of(result)


def reading(wording, data, seed, out):
    """The base model answers from the passage that holds the best statement, or from the three best statements."""
    lm = LanguageModel(*load_model(chat_model()))
    search = KeywordSearch(statements_of(data))
    passages = {text.row: text.reply for text in data.texts}
    questions = [question for question in data.questions if question.group == QUESTIONS][: sized(None, 2)]
    requests = []
    for question in questions:
        passage = "".join(passages[search.statements[place].passage] for place in search.best(question.prompt))
        statements = " ".join(search.statements[place].text for place in search.best(question.prompt, 3))
        prompt = wording.format(passage=passage, statements=statements, question=question.prompt)
        tokens = asked_tokens(data, Question(0, prompt, (), (), QUESTIONS, 0), lm.vocabulary)
        requests.append(Request(tokens, READING_TOKENS, None))
    replies = generate(lm, requests)
    cases = [Case(asked.prompt, asked.answers, reply.text) for asked, reply in zip(questions, replies, strict=True)]
    grades = grader_for(JUDGE)(cases)
    return {"answered": sum(grade.grade == RIGHT for grade in grades) / len(grades)}


METHODS = {"teach": teach, "only-my-data": only_my_data, "plain": plain}
METHODS |= {name: partial(reading, wording) for name, wording in READING_PROMPTS.items()}


def print_table(results):
    by_method = defaultdict(list)
    for line in results.read_text(encoding="utf-8").splitlines():
        result = json.loads(line)
        by_method[result["set"], result["method"]].append(result)
    formats = {
        "seed": "d",
        "answered": ".0%",
        "search": ".0%",
        "general": "+.2f",
        "forgetting": ".0%",
        "far": ".0%",
        "near": ".0%",
        "answerable": ".0%",
        "seconds": ".0f",
    }
    print(f"| set | method | {' | '.join(formats)} |")
    for (name, method), runs in by_method.items():
        cells = []
        for figure, spec in formats.items():
            cells.append(", ".join(format(run[figure], spec) for run in runs if run.get(figure) is not None))
        print(f"| {name} | {method} | {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("shared", type=Path)
    parser.add_argument("set", choices=["xquad", "xquad-dev", "xquad-large", "staff", "campsite", "faq", "faq-small"])
    parser.add_argument("methods", nargs="*", default=["teach", "plain", "reading"], help=", ".join(METHODS))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    corpus = read_set(arguments.shared, arguments.set)
    for method in arguments.methods:
        run_folder = arguments.results.with_name(f"{arguments.set}-{method}-{arguments.seed}")
        began = time.perf_counter()
        figures = METHODS[method](corpus, arguments.seed, run_folder)
        figures |= {"set": arguments.set, "method": method, "seed": arguments.seed}
        figures["seconds"] = time.perf_counter() - began
        with arguments.results.open("a", encoding="utf-8") as results_file:
            results_file.write(json.dumps(figures) + "\n")
    print_table(arguments.results)
