"""`score --rank`, and BEAR's layout."""

import json
from pathlib import Path

import pytest
from helpers import COUNTRIES, FAMILIES, Scripted, random_model, tokenizer_for, towns
from oracle import log_probability

import stagewise
from stagewise._engine.language_model import LanguageModel
from stagewise._models.loading import load_model
from stagewise._record.corpus import stored_corpus
from stagewise._record.opening import open_run
from stagewise._scoring.candidates import best_candidates

RECORDS = towns(14)
TOKENIZER = tokenizer_for(RECORDS[:3])
TEMPLATES = ["the town of [X] is in the [Y] region.", "[Y] holds [X]."]
SUBJECTS = [record["prompt"].split()[3] for record in RECORDS]


@pytest.fixture
def bear():
    Path("bear").mkdir()
    about = {"templates": TEMPLATES, "answer_space_labels": COUNTRIES}
    Path("bear/metadata_relations.json").write_text(json.dumps({"P1": about, "P2": about}))
    rows = [{"sub_label": name, "answer_idx": n % 4} for n, name in enumerate(SUBJECTS)]
    Path("bear/P1.jsonl").write_text("\n".join(map(json.dumps, rows[:10])))
    Path("bear/P2.jsonl").write_text("\n".join(map(json.dumps, rows[10:])))


def likeliest(model, sentence, start=()):
    return max(COUNTRIES, key=lambda c: log_probability(model, [*start, *TOKENIZER.encode(sentence(c))]))


@pytest.mark.parametrize(("family", "batch_tokens"), [*((family, 2048) for family in FAMILIES), ("gpt2", 16)])
def test_the_search_finds_what_scoring_every_sentence_does(bear, family, batch_tokens):
    model = random_model(family, TOKENIZER)
    result = stagewise.score("bear/P1.jsonl", model, TOKENIZER, rank=True, batch_tokens=batch_tokens)
    expected = [likeliest(model, f"The town of {name} is in the {{}} region.".format) for name in SUBJECTS[:10]]
    assert result.table["ranked_first"].to_list() == expected
    assert result.ranked_correct == sum(best == COUNTRIES[n % 4] for n, best in enumerate(expected)) / 10


def test_a_template_with_the_answer_first_scores_its_first_token(bear):
    model = random_model("llama", TOKENIZER)
    data = stagewise.read_facts("bear", template=1)
    found = stagewise.score(data, model, TOKENIZER, rank=True)
    expected = [likeliest(model, f"{{}} holds {name}.".format, [TOKENIZER.eos_token_id]) for name in SUBJECTS]
    assert found.table["ranked_first"].to_list() == expected
    assert list(found.ranked_kinds) == ["P1", "P2"] and "answer first" in found.notes[0]
    assert found.loss == pytest.approx(stagewise.score("bear", model, TOKENIZER).loss)


def test_the_rest_of_the_sentence_can_change_the_winner(bear):
    rules = {"in the": {" Peru": 31.0, " Chad": 30.0}, "Chad": {" region": 30.0}, "region": {".": 30.0}}
    words = tokenizer_for([{"prompt": "in the", "answer": f"{name} region."} for name in COUNTRIES])
    model = Scripted(words, lambda text: next((rule for end, rule in rules.items() if text.endswith(end)), {}))
    result = stagewise.score("bear/P2.jsonl", model, words, rank=True)
    assert set(result.table["ranked_first"]) == {"Chad"} and all(
        said.startswith("Peru") for said in result.table["said"]
    )


def test_a_tie_is_never_ranked_correct():
    records = [
        {"prompt": f"{name} is in", "answer": answer} for name, answer in zip("ab", ["Peru", "Chad"], strict=True)
    ]
    words = tokenizer_for(records)
    data = stagewise.read_facts(records, answers="listed")
    result = stagewise.score(data, Scripted(words, lambda text: {}), words, rank=True)
    assert result.ranked_correct == 0 and set(result.table["ranked_first"]) == {"Chad | Peru"}


def test_bear_is_read_whole_and_checked(bear):
    data = stagewise.read_facts("bear")
    assert len(data.facts) == 14 and data.kinds["P2"].answers == tuple(COUNTRIES) and data.kinds["P2"].listed
    with pytest.raises(stagewise.InputError, match="templates 0 to 1"):
        stagewise.read_facts("bear", template=2)
    with pytest.raises(stagewise.InputError, match="--template is for BEAR"):
        stagewise.read_facts(RECORDS, template=0)
    Path("bear/P2.jsonl").write_text('{"sub_label": "A", "answer_idx": 6}')
    with pytest.raises(stagewise.InputError, match=r"P2.jsonl, row 1: answer_idx is '6'"):
        stagewise.read_facts("bear")


@pytest.mark.hub
def test_gpt2_gives_the_results_that_lm_pub_quiz_stores(shared):
    model, tokenizer = load_model("openai-community/gpt2")
    lm = LanguageModel(model, tokenizer)
    for name, correct in (("P36", 26), ("P30", 94), ("P103", 68)):
        data = stagewise.read_facts(shared / "bear" / f"{name}.jsonl")
        best = best_candidates(lm, data, data.facts)
        assert sum(found == fact.answers for found, fact in zip(best, data.facts, strict=True)) == correct


@pytest.mark.parametrize("said", ["Guinea", "Guinea-Bissau"])
def test_an_answer_that_extends_another_can_win(said):
    words = tokenizer_for(RECORDS)
    text = words.encode(f" in {said}{words.eos_token}")
    model = Scripted(words, lambda ids: {text[n]: 30.0 for n in range(1, len(text)) if ids[-n:] == text[:n]}, list)
    assert set(stagewise.score(RECORDS, model, words, rank=True).table["ranked_first"]) == {said}


def test_a_run_folder_keeps_the_sentences_for_ranking(bear):
    data = stagewise.read_facts("bear", template=1)
    folder = stagewise.run(data, model="tiny", steps=1, spectra="none").folder
    assert stored_corpus(open_run(folder)).facts == data.facts
