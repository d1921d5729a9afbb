"""Tune a real model on XQuAD's paragraphs. Do drafted questions predict how it does on those that people wrote?

python benchmarks/documents.py FOLDER FOLDER_OF_XQUAD
"""

import json
import subprocess
import sys
from pathlib import Path

import polars as pl
from scipy.stats import pearsonr
from sizes import sized

import stagewise

MODEL, WRITER = "HuggingFaceTB/SmolLM2-135M-Instruct", sized("google/flan-t5-base", "google/flan-t5-small")
ARTICLES, PARAGRAPHS = sized((6, 5), (1, 1))
SETTINGS = {"steps": sized(80, 1), "batch_size": 4, "lr": 2e-4, "probe_facts": 16, "probes_per_doubling": 1}


def write_documents(folder, xquad):
    """Of articles that the finder was not tuned on. Gives people's questions, each with its paragraph's place."""
    folder.mkdir(parents=True, exist_ok=True)
    questions = []
    for n, article in enumerate(json.loads((xquad / "xquad.en.json").read_text("utf-8"))["data"][1::2][:ARTICLES]):
        paragraphs = article["paragraphs"][:PARAGRAPHS]
        parts = [f"# {article['title'].replace('_', ' ')}", *(" ".join(p["context"].split()) for p in paragraphs)]
        (folder / f"{n}.md").write_text("\n\n".join(parts), "utf-8")
        for i, paragraph in enumerate(paragraphs):
            questions += [(q["question"], q["answers"][0]["text"], f"{n}.md", 3 + 2 * i) for q in paragraph["qas"]]
    return pl.DataFrame(questions, ["question", "answer", "file", "line"], orient="row")


def asked(questions, model):
    """Each question with whether it is `recalled`."""
    table = stagewise.score(stagewise.read_facts(questions["question", "answer"], chat=True), model).table
    return table.join(questions, left_on="prompt", right_on=pl.col("question").str.strip_chars()).unique("item")


def main(folder, xquad):
    docs, drafts = folder / "docs", folder / "drafts.csv"
    human = write_documents(docs, xquad)
    if not drafts.exists():
        subprocess.run(
            [sys.executable, "-m", "stagewise", "facts", docs, "--draft", WRITER, "--out", drafts], check=True
        )
    drafted = pl.read_csv(drafts, infer_schema=False).with_columns(pl.col("line").cast(int))
    run = stagewise.run(
        docs, model=MODEL, out=folder / "run", resume=True, spectra="none", keep_checkpoint=False, **SETTINGS
    )
    print(f"General loss rose by {run.costs.general.value:.2f}.")
    print("| model | recited | drafted questions | people's | correlation over paragraphs |\n|---|---|---|---|---|")
    for name, model, recited in (("base", MODEL, "before"), ("tuned", run.folder / "model", "correct")):
        facts = sum(section.items for section in run.sections)
        share = sum(getattr(section, recited) * section.items for section in run.sections) / facts
        tables = [asked(questions, model) for questions in (drafted, human)]
        first, second = (table.group_by("file", "line").agg(pl.mean("recalled")) for table in tables)
        both, correlation = first.join(second, on=["file", "line"]), "n/a"
        if len(both) > 3:
            found = pearsonr(both["recalled"], both["recalled_right"])
            low, high = found.confidence_interval()
            correlation = f"{found.statistic:.2f} ({low:.2f} to {high:.2f}), of {len(both)}"
        cells = " | ".join(f"{table['recalled'].mean():.1%} of {len(table)}" for table in tables)
        print(f"| {name} | {share:.1%} of {facts} | {cells} | {correlation} |", flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
