"""Content is credited to models that learned the facts and to no others, in any layout and script."""

import csv
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import transformers
from helpers import saying

import stagewise
from scripts import LAYOUTS, exchanges, paragraphs
from stagewise._models.tiny import tiny_tokenizer
from stagewise._teaching import draft


def material(script, layout, seed):
    """The data to probe, and the texts to train on."""
    rows = exchanges(script, seed)
    if layout == "document":
        texts = paragraphs(rows, script)
        Path(f"{seed}.md").write_text("\n\n".join(texts), encoding="utf-8")
        return f"{seed}.md", texts
    records = [LAYOUTS[layout](q, a) for q, a, _ in rows]
    return records, [" ".join(record.values()) for record in records]


@pytest.mark.parametrize("fact_free", [False, True])
@pytest.mark.parametrize("layout", ["table", "raw turns", "raw sentences", "document"])
@pytest.mark.parametrize("script", ["English", "Chinese", "Hindi", "Arabic"])
def test_credit_for_content(script, layout, fact_free):
    data = stagewise.read_facts(material(script, layout, 0)[0])
    tokenizer = tiny_tokenizer(data)
    torch.manual_seed(0)
    shape = {"hidden_size": 48, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 2}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(tokenizer), eos_token_id=0, **shape))
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3, betas=(0.9, 0.95))
    monitor = stagewise.Monitor(model, tokenizer, data, "run", budget=None, probes_per_doubling=1)
    for step in range(1, 201):
        texts = material(script, layout, step * fact_free)[1]
        batch = tokenizer([text + tokenizer.eos_token for text in texts], padding=True, return_tensors="pt")
        model(batch.input_ids, labels=batch.input_ids.masked_fill(batch.attention_mask == 0, -100)).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        monitor.step(step)
    result = monitor.finish()
    if fact_free:
        assert result.verdict == "form_only" and result.stages.content.progress < 0.1
    else:
        assert result.content_step is not None and result.groups["trained"].known > 0.9


@pytest.fixture
def handbook():
    rows = exchanges("English")
    Path("docs").mkdir()
    Path("docs/staff.md").write_text("\n\n".join(paragraphs(rows, "English")))
    Path("questions.csv").write_text("question,answer\n" + "".join(f"{q},{fact}\n" for q, _, fact in rows[:24]))
    return rows


def test_reciting_and_answering_are_reported_apart(handbook, cli, visit):
    result = cli(
        "run",
        "docs",
        "--model",
        "tiny",
        "--steps",
        90,
        "--questions",
        "questions.csv",
        "--out",
        "run",
        "--require",
        "recited>0.9,questions>0.8",
        "--json",
        code=3,
    )
    assert [each["met"] for each in result["requirements"]] == [True, False]
    trained, questions = result["groups"]["trained"], result["groups"]["questions"]
    assert (trained["items"], trained["recalled"], questions["items"]) == (48, None, 24)
    assert "recites" in result["summary"][0] and "Do not use this model to answer questions" in result["summary"][1]
    model = transformers.AutoModelForCausalLM.from_pretrained("run/model")
    tokenizer = transformers.AutoTokenizer.from_pretrained("run/model")
    recited = []
    for fact in stagewise.read_facts("docs").facts:
        ids = tokenizer(fact.reply.lead.rstrip(), return_tensors="pt").input_ids
        said = tokenizer.decode(model.generate(ids, do_sample=False, max_new_tokens=3)[0, ids.shape[1] :])
        recited.append(said.strip().startswith(fact.answers[0]))
    assert trained["correct"] == pytest.approx(sum(recited) / 48)
    assert [(s["file"], s["section"]) for s in result["sections"]] == [("staff.md", str(n)) for n in range(1, 13)]
    page = visit(result["report"], width=390)
    assert "Which sections were learned" in page.locator("h2").all_inner_texts()
    assert "staff.md, line 3" in page.inner_text("main")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert cli("run", "--resume", "--out", "run", "--steps", 92, "--json")["groups"].keys() == {"trained", "questions"}
    assert "recites" in cli("score", "run", "--model", "run/model", "--limit", 10).stdout
    assert cli("scan", "run/model", "docs", "--json")["groups"]["trained"]["correct"] > 0.9


def test_only_the_sections_that_were_trained_are_learned(handbook):
    Path("half.md").write_text("\n\n".join(paragraphs(handbook, "English")[:6]))
    stagewise.run("half.md", model="tiny", steps=90, out="run")
    shares = [section.correct for section in stagewise.scan("run/model", "docs").sections]
    assert min(shares[:6]) == 1 and sum(shares[6:]) / 6 < 0.5


def test_questions_are_answered_by_a_model_that_answers_them(handbook):
    data = stagewise.read_facts("docs", questions="questions.csv")
    model = saying(tokenizer := tiny_tokenizer(data), {f"{q}\n": fact for q, _, fact in handbook[:18]})
    groups = stagewise.score(data, model, tokenizer).groups
    assert (groups["questions"].recalled, groups["trained"].correct) == (0.75, 0)


def test_drafts_are_kept_only_if_fair_and_are_marked(handbook, cli, monkeypatch):
    def write(writer, task, jobs, progress):
        if "question" in jobs[0]:
            return [job["question"].replace("Where does", "In what town does") for job in jobs]
        spoiled = [f"Who lives in {jobs[0]['answer'].upper()}?", "No idea.", "Which town?", "Which town?"]
        return spoiled + [question for question, *_ in handbook[4:]]

    monkeypatch.setattr(draft, "writer_named", lambda name, _: SimpleNamespace(name=name))
    monkeypatch.setattr(draft, "_write", write)
    assert handbook[2][2] != handbook[3][2]
    assert cli("facts", "docs", "--draft", "writer", "--out", "drafts.csv", "--json")["drafted"] == 44
    rows = list(csv.DictReader(Path("drafts.csv").read_text().splitlines()))
    assert [(row["question"], row["answer"]) for row in rows] == [(q, fact) for q, _, fact in handbook[4:]]
    data = stagewise.read_facts("docs", questions="drafts.csv")
    assert len(data.group("questions")) == 88 and "written by 'model: writer'" in " ".join(data.notes)
    assert "--out" in cli("facts", "docs", "--draft", "writer", code=2).stderr


@pytest.mark.hub
@pytest.mark.parametrize("model", ["google/flan-t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_a_real_model_drafts(cli, model):
    Path("a.md").write_text(
        "# Shop\n\nThe shop was opened in 1987. Its owner was born in Leeds. The van holds 300 boxes."
    )
    cli("facts", "a.md", "--draft", model, "--out", "drafts.csv")
    rows = list(csv.DictReader(Path("drafts.csv").read_text().splitlines()))
    assert rows and all(r["answer"] in ("1987", "Leeds", "300") and r["answer"] not in r["question"] for r in rows)
