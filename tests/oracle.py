"""The split by its definition: one fact and one token at a time, in probabilities, with no product code."""

import math

import torch


def next_token(model, ids):
    with torch.no_grad():
        return model(input_ids=torch.tensor([ids])).logits[0, -1].double().softmax(-1)


def log_probability(model, ids):
    """Of every token but the first."""
    with torch.no_grad():
        log_p = model(input_ids=torch.tensor([ids])).logits[0].double().log_softmax(-1)
    return sum(log_p[n, token].item() for n, token in enumerate(ids[1:]))


def listed_split(model, tokenizer, prompt, answers, valid):
    context = tokenizer(prompt)["input_ids"]
    spelled = {answer: tokenizer(f"{prompt} {answer}")["input_ids"][len(context) :] for answer in valid}

    def options(so_far):
        n = len(so_far)
        children = {ids[n] for ids in spelled.values() if ids[:n] == so_far and len(ids) > n}
        return sorted(children), so_far in spelled.values()

    return split(model, context, [spelled[answer] for answer in answers], options)


def split(model, context, answers, options):
    """(form, content). `options(tokens so far)` gives the valid next tokens, and whether an answer may end."""
    free = constrained = 0
    for ids in answers:
        p_free = p_constrained = 1
        for n in range(len(ids) + 1):
            children, may_end = options(ids[:n])
            p = next_token(model, context + ids[:n])
            inside = p[children].sum().item()
            step = p[ids[n]].item() if n < len(ids) else 1 - inside
            p_free *= step
            p_constrained *= step if may_end else step / inside
        free += p_free
        constrained += p_constrained
    return math.log(constrained / free), -math.log(constrained)
