"""The model as the formulas give it. The simulator is tested against this."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from stagewise._paper.theory.settings import Attention, Setting, WeightLayout


class ReluAttention(nn.Module):
    """Normalized ReLU attention with the merged key-query matrix U = diag(W, V).

        h = (1/L) Σ y_i ReLU(x1_iᵀ W x1_q)      g = (1/L) Σ y_i ReLU(x2_iᵀ V x2_q)      f = (h + g) / 2

    A prompt has L tokens, of which the last, q, is its query. Token i has the label y_i, an elementary part x1_i and a
    specialized part x2_i. The model takes the matrices of `theory_prompts`.

    Args:
        d: The dimension of each part of a token.
        init: The standard deviation of the first weights.
        attention: `"relu"`, or `"softmax"` for a softmax over the labelled tokens in place of ReLU / L.
        weights: `"blocks"` for `W` and `V`, or `"full"` for one matrix `U` over whole tokens. Then f is half of its
            output.
    """

    def __init__(
        self, d: int = 10, init: float = 0.1, attention: Attention = "relu", weights: WeightLayout = "blocks"
    ) -> None:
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
        """Return each prompt's labels, summed with the attention that its query pays to each token.

        Args:
            x: The tokens as columns, with the query last.
            matrix: The key-query matrix.
            y: The tokens' labels. The query's is not read.
        """
        query = x[:, :, -1:]
        scores = (x.mT @ (matrix @ query))[:, :-1, 0]
        length = x.shape[-1]
        attention = scores.softmax(-1) if self.setting.attention == "softmax" else scores.relu() / length
        return (y[:, :-1] * attention).sum(-1)

    def h(self, prompts: Float[Tensor, "prompts rows length"]) -> Float[Tensor, " prompts"]:
        """Return the output of `W` on the elementary part.

        Args:
            prompts: Matrices as `theory_prompts` gives them.
        """
        return self.attend(x=prompts[:, : self.setting.d], matrix=self.W, y=prompts[:, -1])

    def g(self, prompts: Float[Tensor, "prompts rows length"]) -> Float[Tensor, " prompts"]:
        """Return the output of `V` on the specialized part.

        Args:
            prompts: Matrices as `theory_prompts` gives them.
        """
        return self.attend(x=prompts[:, self.setting.d : -1], matrix=self.V, y=prompts[:, -1])

    def forward(self, prompts: Float[Tensor, "prompts rows length"]) -> Float[Tensor, " prompts"]:
        """Return f, whose sign is the label that the model predicts for each query.

        Args:
            prompts: Matrices as `theory_prompts` gives them.
        """
        if self.setting.weights == "full":
            return self.attend(x=prompts[:, :-1], matrix=self.U, y=prompts[:, -1]) / 2
        return (self.h(prompts) + self.g(prompts)) / 2
