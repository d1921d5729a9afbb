"""How well and how fast replies are graded: python benchmarks/grading.py SHARED_DATA [JOB ...] [--judge JUDGE]

The jobs are evouna, faq and speed. EVOUNA's grades are those of the people who labelled it (Wang et al. 2023).
"""

import argparse
import csv
import json
import re
import time
from pathlib import Path

from sizes import TOY, gpt2, sized

import stagewise
from stagewise._engine.language_model import LanguageModel
from stagewise._grading.grader import Grader
from stagewise._grading.grades import RIGHT, Case
from stagewise._grading.judges import judge_name
from stagewise._models.loading import load_model
from stagewise._scoring.recall import Asker

SYSTEMS = ("fid", "gpt35", "chatgpt", "gpt4", "newbing")
SETS = {"NQ": "Natural Questions", "TQ": "TriviaQA"}
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def reported_half(shared, name):
    """The odd rows among the proper ones. The rules and thresholds were chosen on the even rows."""
    rows = json.loads((shared / "evouna" / f"{name}.json").read_text(encoding="utf-8"))
    return [row for row in rows if not row["improper"]][1::2]


def true_answers(row):
    return tuple(answer for answer in row["golden_answer"].split("/") if answer.strip())


def evouna(shared, judge):
    grader = Grader(judge)
    print("| Set | Replies | Agreement with people | Wrong replies credited | Right replies failed |")
    for name, title in SETS.items():
        cases = []
        labels = []
        for row in reported_half(shared, name)[: sized(None, 2)]:
            for system in SYSTEMS:
                if isinstance(row[f"judge_{system}"], bool):
                    cases.append(Case(row["question"], true_answers(row), str(row[f"answer_{system}"] or "")))
                    labels.append(row[f"judge_{system}"])
        pairs = [(graded.grade == RIGHT, label) for graded, label in zip(grader(cases), labels, strict=True)]
        agreement = sum(ours == label for ours, label in pairs) / len(pairs)
        credited = pairs.count((True, False)) / max(labels.count(False), 1)
        failed = pairs.count((False, True)) / max(labels.count(True), 1)
        print(f"| {title} | {len(cases):,} | {agreement:.1%} | {credited:.1%} | {failed:.1%} |", flush=True)


def faq(shared, judge):
    with (shared / "faq" / "faq_covidbert.csv").open(encoding="utf-8") as file:
        rows = [(row["question"].strip(), row["answer"].strip()) for row in csv.DictReader(file)][: sized(None, 3)]
    answers = [answer for _, answer in rows]

    def changed(pattern, replacement):
        return [re.sub(pattern, replacement, answer, count=1) for answer in answers]

    replies = {
        'The first "not" removed': changed(r"\bnot ", ""),
        'A "not" added': changed(r"\b(is|are|should|can) (?!not)", r"\1 not "),
        "The first number changed": changed(r"\d+", lambda number: str(int(number[0]) + 3)),
        "The next question's answer": answers[1:] + answers[:1],
        "The answer of a question half the FAQ away": answers[len(answers) // 2 :] + answers[: len(answers) // 2],
    }
    grader = Grader(judge)

    def show(title, cases):
        right = sum(graded.grade == RIGHT for graded in grader(cases))
        print(f"| {title} | {right} of {len(cases)} |", flush=True)

    show("The true answer", [Case(question, (answer,), answer) for question, answer in rows])
    for title, texts in replies.items():
        triples = [(question, answer, text) for (question, answer), text in zip(rows, texts, strict=True)]
        show(title, [Case(question, (answer,), text) for question, answer, text in triples if text != answer])


def speed(shared, judge):
    """Grade a small chat model's replies to Natural Questions. Both models are loaded before they are timed."""
    lm = LanguageModel(*load_model(gpt2() if TOY else CHAT_MODEL))
    grader = Grader(judge)
    began = time.perf_counter()
    grader([Case("What if I cancel?", ("You lose 2 weeks",), "Two weeks are forfeited.")])
    print(f"Loading the judge: {time.perf_counter() - began:.1f} s")

    rows = reported_half(shared, "NQ")
    start = 0
    for size in sized((50, 500), [2]):
        records = [{"question": row["question"], "answer": true_answers(row)[0]} for row in rows[start : start + size]]
        start += size
        data = stagewise.read_facts(records, chat=not TOY)
        began = time.perf_counter()
        replies = Asker(lm, data, data.questions)()["reply"]
        generated = time.perf_counter()
        asked = zip(data.questions, replies, strict=True)
        grader([Case(question.prompt, question.answers, reply) for question, reply in asked])
        graded = time.perf_counter()
        print(
            f"{size} replies: generated in {generated - began:.1f} s, graded in {graded - generated:.1f} s", flush=True
        )


JOBS = {"evouna": evouna, "faq": faq, "speed": speed}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--judge")
    arguments = parser.parse_args()
    for job in arguments.jobs:
        JOBS[job](arguments.shared, judge_name(arguments.judge))
