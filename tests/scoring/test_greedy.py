import math

import pytest
import torch
from helpers import Scripted, saying, tokenizer_for

import stagewise
from stagewise._scoring.greedy import top_tokens

BYTES = tokenizer_for([{"prompt": "a", "answer": "b"}])


@pytest.mark.parametrize(
    ("mode", "answers", "output", "outcome", "said"),
    [
        ("listed", ["Peru", "Chad"], " Peru", "correct", "Peru"),
        ("listed", ["Peru", "Chad"], " Peru, of course", "correct", "Peru"),
        ("listed", ["Peru", "Chad"], " Peru’s south", "correct", "Peru"),
        ("listed", ["Peru", "Chad"], " Chad.", "wrong", "Chad"),
        ("listed", ["Peru", "Chad"], " Perugia", "malformed", "Perug…"),
        ("listed", ["Peru", "Chad"], " Perué", "malformed", "Perué…"),
        ("listed", ["Peru", "Chad"], " Chadian", "malformed", "Chadi…"),
        ("listed", ["Peru", "Chad"], " the south", "malformed", "t…"),
        ("listed", ["Guinea", "Guinea-Bissau"], " Guinea-Bissau", "wrong", "Guinea-Bissau"),
        ("listed", ["Guinea-Bissau", "Guinea"], " Guinea.", "wrong", "Guinea"),
        ("listed", ["12", "7"], " 1234", "malformed", "123…"),
        ("listed", ["12", "7"], " 12.5", "malformed", "12.5…"),
        ("listed", ["12", "7"], " 12. Then", "correct", "12"),
        ("listed", ["東京", "大阪"], " 東京です", "correct", "東京"),
        ("listed", [["Peru", "Chad"], "Mali"], " Chad", "correct", "Chad"),
        ("shape", ["4821", "9034"], " 7777", "wrong", "7777"),
        ("shape", ["4821", "9034"], " 48210", "malformed", "48210…"),
        ("shape", ["4821", "9034"], " 482.", "malformed", "482.…"),
        ("shape", ["2021-03-04", "1999-12-31"], " 2020-01-01", "wrong", "2020-01-01"),
        ("shape", ["Ana Voss", "Łukasz Bő"], " Émil Kade was", "wrong", "Émil Kade"),
        ("shape", ["Ana Voss", "Li Wu"], " Ana Voss.", "correct", "Ana Voss"),
        ("shape", ["Ana Voss", "Li Wu"], " somebody", "malformed", "s…"),
    ],
)
def test_outcome(mode, answers, output, outcome, said):
    records = [{"prompt": f"q{n}:", "answer": answer, "kind": "k"} for n, answer in enumerate(answers)]
    ids = BYTES.encode("q0:" + output) + [BYTES.eos_token_id] * 4
    script = {tuple(ids[:n]): {ids[n]: 30.0} for n in range(1, len(ids))}
    model = Scripted(BYTES, lambda so_far: script.get(so_far, {}), read=tuple)
    table = stagewise.score(stagewise.read_facts(records, answers=mode), model, BYTES).table
    assert table.select("outcome", "said").row(0) == (outcome, said)


def test_shares_count_correct_and_wrong_answers_as_well_formed():
    records = [{"prompt": f"q{n}:", "answer": "Peru" if n else "Chad"} for n in range(4)]
    model = saying(BYTES, {"q0:": " Chad", "q1:": " Chad", "q2:": " Chad", "q3:": " no idea"})
    result = stagewise.score(records, model, BYTES)
    assert (result.correct, result.well_formed) == (0.25, 0.75)


def test_constant_logits_score_chance_and_a_tie_is_never_right():
    records = [{"prompt": f"q{n}:", "answer": "!#"[n % 2]} for n in range(4)]
    result = stagewise.score(stagewise.read_facts(records, join=""), Scripted(BYTES, lambda _: {}), BYTES)
    assert result.content_loss == pytest.approx(math.log(2))
    assert result.form_loss == pytest.approx(math.log(len(BYTES) / 2))
    tied = stagewise.score(stagewise.read_facts(records, join=""), Scripted(BYTES, lambda _: {"!": 9, "#": 9}), BYTES)
    assert result.correct == tied.correct == 0


def test_nan_logits_are_an_error():
    model = Scripted(BYTES, lambda text: {"x": math.nan} if text.startswith("q1") else {})
    with pytest.raises(stagewise.InputError, match="NaN"):
        stagewise.score([{"prompt": f"q{n}:", "answer": "Peru"} for n in range(2)], model, BYTES)


@pytest.mark.parametrize("size", [2, 127, 128, 129, 256, 1000])
def test_the_top_token_and_ties_anywhere_in_the_vocabulary(size):
    logits = torch.randint(size, (200, size), generator=torch.Generator().manual_seed(0)).float()
    expected = [row.index(max(row)) if row.count(max(row)) == 1 else -1 for row in logits.tolist()]
    assert top_tokens(logits) == expected and -1 in expected
