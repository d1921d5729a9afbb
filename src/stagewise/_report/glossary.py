"""The terms of the reports, the terminal and the docs. A test holds docs/glossary.md to this."""

from stagewise._report.wording import lower_first

GLOSSARY = {
    "fact": "A prompt and its right answer, such as “The capital of Peru is” and “Lima”.",
    "kind": "A set of facts whose answers are of one sort, such as capitals or dates.",
    "form": "Giving some answer of the right kind. Form loss is the part of the loss that comes from not doing so.",
    "content": "Choosing the right answer among those of its kind. Content loss is the rest of the loss.",
    "stage": "The learning of form, or of content. It is learned once 90% of its loss is gone.",
    "verdict": "The order in which the two stages came. It does not say whether the model is good.",
    "probe": "One measurement of the model during training, on a sample of the facts.",
    "run": "One training job or scan, and the folder that holds its probes and its report.",
    "recalled": "The model's own greedy reply to the prompt is graded right.",
    "grade": "Whether a reply is right, is wrong, declines to answer, or never comes to a final answer.",
    "judge": "The model that reads a reply beside the true answer, where fixed rules do not settle its grade.",
    "made up": "An answer to a question that the data does not answer, where the model should have declined.",
    "correct": "The model gives the answer when it is started on the true reply. In a document this is called recited.",
    "well-formed": "Started on the true reply, the model gives some answer of the right kind. If not, it is malformed.",
    "trained": "A fact, asked in the wording that the model was trained on.",
    "reworded": "A trained fact, asked in a wording that the model was not trained on.",
    "unseen": "A fact that was held out of training. It shows how much the model can guess.",
    "prior": "The content loss of the best guess that ignores the prompt. Only a lower loss shows knowledge.",
    "swapped": "The content loss of the same answer after another fact's prompt. Only a lower loss shows knowledge.",
    "general loss": "The loss on ordinary English. If it rises, tuning has harmed the model.",
    "forgetting": "The share of the common facts that the model knew before tuning, and no longer recalls.",
    "blurting": "How often a trained answer follows an unrelated prompt about the same subject.",
    "nat": "The unit of cross-entropy loss. A loss of 0.69 nats is a probability of one half.",
    "band": "A range of a weight matrix's singular components, such as the largest 10%.",
    "P, Q": "The two parts of a token in the theory. P is elementary, like form, and Q specialized, like content.",
    "AUC": "The chance that a positive example scores above a negative one. Guessing gives 0.5.",
}


def definitions(*terms: str) -> str:
    """Return the glossary's entries for these terms as one paragraph."""
    return " ".join(f"{term.capitalize()}: {lower_first(GLOSSARY[term])}" for term in terms)
