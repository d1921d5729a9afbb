"""The finder of facts in prose, against the answers that people wrote for XQuAD's paragraphs.

python benchmarks/prose_finder.py FOLDER_OF_XQUAD

An answer is found if half of its words are marked, or in Chinese half of its characters. The finder's rules were mostly
tuned on the articles at even places. The baselines are given the same paragraphs.
"""

import json
import sys
from collections import Counter
from pathlib import Path

import regex

from stagewise._data.finding.finder import find_facts
from stagewise._data.formats.rows import Row

UNITS = {"en": regex.compile(r"\w+(?:[-.,']\w+)*"), "zh": regex.compile(r"\w")}
NUMBERS = regex.compile(
    r"(?i)\d|\b(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|twenty|thirty|forty|fifty"
    r"|sixty|seventy|eighty|ninety|hundred|thousand|million|billion)\b"
)


def paragraphs(folder, language, half):
    articles = json.loads((folder / f"xquad.{language}.json").read_text(encoding="utf-8"))["data"]
    return [paragraph for article in articles[half::2] for paragraph in article["paragraphs"]]


def is_name_or_number(answer):
    words = UNITS["en"].findall(answer)
    return bool(NUMBERS.search(answer)) or 2 * sum(word[0].isupper() for word in words) >= len(words)


def finder(texts, language, share):
    passages = [Row(number, "", (), "", "", (), False, text) for number, text in enumerate(texts)]
    return [[span[:2] for span in spans] for spans in find_facts(passages, frozenset())]


def capitals_and_digits(texts, language, share):
    return [[m.span() for m in UNITS[language].finditer(t) if m[0][0].isupper() or m[0][0].isdigit()] for t in texts]


def rarest(texts, language, share):
    """As many units as the finder marks."""
    uses = Counter(unit for text in texts for unit in UNITS[language].findall(text))
    room = share * uses.total()
    chosen = {unit for unit, n in uses.most_common()[::-1] if (room := room - n) >= 0}
    return [[m.span() for m in UNITS[language].finditer(text) if m[0] in chosen] for text in texts]


def measure(folder, language, half, method, share=None, most_words=99):
    """The share of units that are marked, and for each sort of answer its count, and the shares found and exact."""
    english = {q["id"]: q["answers"][0]["text"] for p in paragraphs(folder, "en", half) for q in p["qas"]}
    named = {key for key, answer in english.items() if is_name_or_number(answer) and len(answer.split()) <= most_words}
    own, marked, results = paragraphs(folder, language, half), [], {True: [], False: []}
    for paragraph, spans in zip(own, method([p["context"] for p in own], language, share), strict=True):
        units = {
            m.span(): any(a < m.end() and m.start() < b for a, b in spans)
            for m in UNITS[language].finditer(paragraph["context"])
        }
        marked += units.values()
        for question in paragraph["qas"]:
            start = question["answers"][0]["answer_start"]
            end = start + len(question["answers"][0]["text"])
            inside = [is_marked for (a, b), is_marked in units.items() if a < end and start < b]
            results[question["id"] in named].append((2 * sum(inside) >= max(len(inside), 1), (start, end) in spans))
    means = {sort: (len(r), *(sum(c) / len(r) for c in zip(*r, strict=True))) for sort, r in results.items()}
    return sum(marked) / len(marked), means[True], means[False]


def asked_about(folder, language, half, method, share=None):
    """Count the marks, and give the share of them that overlap an answer. Each paragraph has about five questions."""
    chosen = paragraphs(folder, language, half)
    hits = []
    for paragraph, spans in zip(chosen, method([p["context"] for p in chosen], language, share), strict=True):
        answers = [question["answers"][0] for question in paragraph["qas"]]
        places = [(answer["answer_start"], answer["answer_start"] + len(answer["text"])) for answer in answers]
        hits += [any(start < last and first < end for first, last in places) for start, end in spans]
    return len(hits), sum(hits) / len(hits)


if __name__ == "__main__":
    print(
        "| language | articles | method | marked | names, numbers and dates: found | exact | others: found | "
        "exact | of up to five words: found | marks in an answer |"
    )
    print("|---" * 10 + "|")
    for language in UNITS:
        for half, name in enumerate(("tuned on", "held out")):
            share = None
            for method in (finder, capitals_and_digits, rarest):
                marked, *sorts = measure(Path(sys.argv[1]), language, half, method, share)
                share = share or marked
                short = measure(Path(sys.argv[1]), language, half, method, share, 5)[1]
                marks, asked = asked_about(Path(sys.argv[1]), language, half, method, share)
                cells = [f"{found:.1%} of {n} | {exact:.1%}" for n, found, exact in sorts]
                print(
                    f"| {language} | {name} | {method.__name__.replace('_', ' ')} | {marked:.1%} | "
                    f"{' | '.join(cells)} | {short[1]:.1%} of {short[0]} | {asked:.1%} of {marks} |"
                )
