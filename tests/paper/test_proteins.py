"""Reading chains, and the two skills on planted structure."""

import math
import random
from pathlib import Path

import pytest
import transformers

import stagewise
from stagewise._paper.proteins.data import read_proteins
from stagewise._record.opening import open_run

FLIP = {
    "sequences": ">a\nACDE\n>b\nKLM\nNP\n>c\nWWWW\n>d\nYYUY\n>e\nACDE\n>f\nWWWW\n",
    "sampled": ">f SET=test\nCCCC\n>a SET=train VALIDATION=False\nHHEC\n>b SET=train\nCCHHE\n"
    ">c SET=train VALIDATION=True\nEEEE\n>d SET=test\nHHHH\n>e SET=test\nHHEC\n",
    "mask": ">a\n0111\n>b\n11111\n>c\n1111\n>d\n1110\n>e\n1111\n>f\n1111\n",
}


def flip(**changes):
    Path("flip").mkdir(exist_ok=True)
    for name, text in FLIP.items():
        old, new = changes.get(name, ("", ""))
        Path("flip", f"{name}.fasta").write_text(text.replace(old, new), newline="\r\n")
    return read_proteins("flip", None, 3, 0)


def test_flip_is_joined_by_id_masked_and_deduplicated():
    data = flip()
    assert [(c.name, c.residues, c.labels) for c in data.trained] == [("a", "ACDE", "-HEC"), ("b", "KLMNP", "CCHHE")]
    assert [(c.name, c.residues, c.labels) for c in data.held_out] == [("c", "WWWW", "EEEE"), ("d", "YYXY", "HHH-")]
    assert [note[-2] for note in data.notes] == ["1", "1", "1"]
    assert flip(sequences=("KLM", "k l m")) == data


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mask": (">f\n1111\n", "")}, r"mask.fasta lacks 'f'"),
        ({"sequences": (">b", ">z")}, r"sequences.fasta lacks 'b'"),
        ({"sequences": (">b", ">a")}, "the id 'a' twice"),
        ({"sampled": ("CCHHE", "CCHH")}, "chain 'b' has 5 residues and 4 labels"),
        ({"mask": ("11111", "111")}, "chain 'b' has 5 residues and 3 mask values"),
        ({"sequences": ("KLM", "K-M")}, "chain 'b': residue 2 is '-'"),
        ({"sampled": ("CCHHE", "CCHHZ")}, "label 5 is 'Z'"),
        ({"mask": (">a", "a")}, "not FASTA"),
    ],
)
def test_files_that_disagree_are_refused(changes, message):
    with pytest.raises(stagewise.InputError, match=message):
        flip(**changes)


def test_netsurfp_tables_in_three_and_eight_classes():
    flip()
    Path("test.csv").write_text(
        "input, dssp8, disorder\nA C D E,H G B T,1.0 1.0 1.0 1.0\nMMM,GBS,1.0 0.0 1.0\nVV,IT,1 0\nVV,IT,0 1\n"
    )
    assert [c.labels for c in read_proteins("flip", "test.csv", 3, 0).held_out] == ["H-C", "HC"]
    Path("split.csv").write_text("seq,q3,Split\nAA,HH,test\nCC,HH,train\nDD,HH,\nEE,HH,Test\n")
    assert [c.residues for c in read_proteins("split.csv", None, 3, 0).held_out] == ["AA", "EE"]
    Path("flip/mine.fasta").write_text(">z\nAC")
    with pytest.raises(stagewise.InputError, match="no labels beside it"):
        read_proteins("flip", "flip/mine.fasta", 3, 0)
    with pytest.raises(stagewise.InputError, match="three classes only"):
        read_proteins("flip", "test.csv", 8, 0)


def test_the_public_files(shared):
    one, other = (read_proteins(path, None, 8, 0) for path in sorted((shared / "protein/netsurfp").glob("*.csv")))
    assert (one.trained, one.held_out) == (other.trained, other.held_out)
    assert len({chain.residues for chain in one.trained}) + len(one.held_out) == 430  # two of the 432 have no label
    data = read_proteins(shared / "protein/flip", shared / "protein/netsurfp/CB513.csv", 3, 0)
    assert len(data.trained) == 9712 and not {c.residues for c in data.held_out} & {c.residues for c in data.trained}


def planted(rule):
    """Chains of four sorts of residue, whose labels follow `rule(residue, the one before, a random number)`."""
    rng = random.Random(0)
    chains = ["".join(rng.choices("AVGL", k=16)) for _ in range(600)]
    rows = [c + "," + "".join(rule(r, b, rng.random()) for r, b in zip(c, "A" + c, strict=False)) for c in chains]
    Path("chains.csv").write_text("\n".join(["sequence,dssp3", *rows]))
    return "chains.csv"


def test_context_that_matters_is_found_and_does_not_survive_the_shuffle(visit):
    # A and V are coil. G and L are helix or strand, by the residue before them, which is worth half of log 2.
    data = planted(lambda residue, before, _: "C" if residue in "AV" else "H" if before in "AG" else "E")
    result = stagewise.reproduce("proteins", data=data, steps=250, lr=3e-3, out="run")
    skills = result.skills
    assert skills["baseline"].loss == pytest.approx(math.log(2) / 2, abs=0.02)
    assert result.context_gain[0] == pytest.approx(math.log(2) / 2, abs=0.04)
    assert skills["model"].correct > 0.98 and skills["shuffled"].correct == pytest.approx(0.75, abs=0.04)
    assert result.form_step < 30 and result.early_share < 0.3
    assert result.verdict in ("form_then_content", "form_ahead") and "order matters from step" in " ".join(
        result.summary
    )
    assert "elementary learned" in visit(result.report).locator("header [data-chart=stages]").text_content()
    assert transformers.AutoModelForTokenClassification.from_pretrained("run/model").config.id2label[0] == "H"


def test_context_that_does_not_matter_gains_nothing(cli):
    data = planted(lambda residue, _, chance: "C" if chance < 0.2 else "H" if residue in "AV" else "E")
    result = cli("reproduce", "proteins", "--data", data, "--steps", 80, "--json")
    assert result["verdict"] == "form_only" and abs(result["context_gain"][0]) < 0.01
    assert "no use of the residues' order" in " ".join(result["summary"])
    assert result["skills"]["model"]["loss"] == pytest.approx(-0.2 * math.log(0.2) - 0.8 * math.log(0.8), abs=0.04)


@pytest.mark.hub
def test_a_pretrained_esm():
    data = planted(lambda residue, *_: "H" if residue in "AV" else "E")
    result = stagewise.reproduce("proteins", data=data, model="facebook/esm2_t6_8M_UR50D", steps=2, lr=1e-3, out="run")
    assert result.skills["model"].loss < open_run(result.folder).probes()[0]["loss"] - 0.1
