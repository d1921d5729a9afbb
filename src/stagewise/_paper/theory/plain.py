"""The model as the formulas give it. The simulator is tested against this."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from stagewise._paper.theory.settings import Setting


class ReluAttention(nn.Module):
    """Normalized ReLU attention with the merged key-query matrix U = diag(W, V).

        h = (1/L) Σ y_i ReLU(x1_iᵀ W x1_q)      g = (1/L) Σ y_i ReLU(x2_iᵀ V x2_q)      f = (h + g) / 2

    With `attention="softmax"`, a softmax over the labelled tokens takes the place of ReLU / L. With
    `weights="full"` there is one matrix `U` over whole tokens, and f is half of its output.
    """

    def __init__(self, d: int = 10, init: float = 0.1, attention: str = "relu", weights: str = "blocks") -> None:
        super().__init__()
        self.setting = Setting(d=d, init=init, attention=attention, weights=weights)
        if weights == "full":
            self.U = nn.Parameter(init * torch.randn(2 * d, 2 * d))
        else:
            self.W = nn.Parameter(init * torch.randn(d, d))
            self.V = nn.Parameter(init * torch.randn(d, d))

    def attend(
        self, x: Float[Tensor, "prompts d length"], matrix: Float[Tensor, "d d"], y: Float[Tensor, "prompts length"]
    ) -> Float[Tensor, " prompts"]:
        scores = (x.mT @ (matrix @ x[:, :, -1:]))[:, :-1, 0]
        weights = scores.softmax(-1) if self.setting.attention == "softmax" else scores.relu() / x.shape[-1]
        return (y[:, :-1] * weights).sum(-1)

    def h(self, prompts: Float[Tensor, "prompts rows length"]) -> Float[Tensor, " prompts"]:
        return self.attend(prompts[:, : self.setting.d], self.W, prompts[:, -1])

    def g(self, prompts: Float[Tensor, "prompts rows length"]) -> Float[Tensor, " prompts"]:
        return self.attend(prompts[:, self.setting.d : -1], self.V, prompts[:, -1])

    def forward(self, prompts: Float[Tensor, "prompts rows length"]) -> Float[Tensor, " prompts"]:
        if self.setting.weights == "full":
            return self.attend(prompts[:, :-1], self.U, prompts[:, -1]) / 2
        return (self.h(prompts) + self.g(prompts)) / 2
