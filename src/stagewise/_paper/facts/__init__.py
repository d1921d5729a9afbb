"""The paper's experiments on CounterFact and HotpotQA: their rows, run, analysis and page."""
