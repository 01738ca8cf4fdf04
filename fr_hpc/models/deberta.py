"""DeBERTa-v3 classifiers, computed with less work than transformers spends on them.

The answers are the same. Relative positions are projected once and not for every batch, only those
within an input's reach are attended to, and most of the last layer is computed for one token.
"""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position

REACH_STEP = 16  # Lengths are rounded up to this, so that few tables of positions are kept.


def suits(network: Any) -> bool:
    """Whether this is a sequence classifier, configured as DeBERTa-v3 models are."""
    config = network.config
    return (
        type(network).__name__ == "DebertaV2ForSequenceClassification"
        and getattr(config, "relative_attention", False)
        and getattr(config, "share_att_key", False)
        and getattr(config, "position_buckets", 0) > 0
        and sorted(config.pos_att_type or ()) == ["c2p", "p2c"]
        and not (config.position_biased_input or config.type_vocab_size)
        and network.deberta.encoder.conv is None
    )


class AttentionBlock(NamedTuple):
    """Inputs that attend in one step: they lie side by side, padded to one length."""

    tokens: slice
    length: int
    table: slice  # the relative positions that this length reaches
    positions: Tensor  # for each query and key, a row of that part of the table
    padding: Tensor | None  # added to the scores


class Deberta(nn.Module):  # type: ignore[misc]
    def __init__(self, network: Any) -> None:
        super().__init__()
        encoder = network.deberta.encoder
        self.embeddings = network.deberta.embeddings
        self.head = nn.Sequential(network.pooler, network.classifier)
        with torch.no_grad():
            table = encoder.get_rel_embedding()
            self.layers = nn.ModuleList(Layer(layer, table) for layer in encoder.layer)
        # On a CPU, padding costs more than a step of attention for each length does.
        self.drops_padding = table.is_cpu
        self._buckets, self._farthest = encoder.position_buckets, encoder.max_relative_positions
        self._positions: dict[int, Tensor] = {}  # by reach

    def forward(self, input_ids: Tensor, lengths: Sequence[int], mask: Tensor) -> Tensor:
        """The logits of a padded batch. `lengths` repeats `mask`, so as not to wait for a GPU."""
        hidden = self.embeddings(input_ids)
        padding = (1 - mask[:, None, None, :].to(hidden.dtype)) * -1e4
        whole = self._block(0, len(lengths), input_ids.shape[1], padding)
        *earlier, last = self.layers
        if self.drops_padding and earlier:
            is_token, blocks, start = mask.bool(), [], 0
            for length, alike in groupby(lengths):
                blocks.append(self._block(start, len(list(alike)), length, None))
                start = blocks[-1].tokens.stop
            hidden[is_token] = _through(earlier, hidden[is_token], blocks)
            hidden = hidden.flatten(0, 1)
        else:
            hidden = _through(earlier, hidden.flatten(0, 1), [whole])
        # The last layer attends from one token, so there padding costs little.
        return self.head(last(hidden, [whole], first_only=True)[:, None])

    def _block(self, start: int, count: int, length: int, padding: Tensor | None) -> AttentionBlock:
        rounded = math.ceil(length / REACH_STEP) * REACH_STEP
        reach = min(rounded, self._buckets)
        if len(self._positions.get(reach, ())) < length:
            steps = torch.arange(rounded, device=self.head[1].weight.device)
            apart = make_log_bucket_position(steps[:, None] - steps, self._buckets, self._farthest)
            self._positions[reach] = (apart.long() + reach).clamp(0, 2 * reach - 1)
        return AttentionBlock(
            tokens=slice(start, start + count * length),
            length=length,
            table=slice(self._buckets - reach, self._buckets + reach),
            positions=self._positions[reach][:length, :length],
            padding=padding,
        )


def _through(layers: list["Layer"], hidden: Tensor, blocks: list[AttentionBlock]) -> Tensor:
    for layer in layers:
        hidden = layer(hidden, blocks)
    return hidden


class Layer(nn.Module):  # type: ignore[misc]
    def __init__(self, stock: Any, table: Tensor) -> None:
        super().__init__()
        attention = stock.attention.self
        self._heads = attention.num_attention_heads
        self._scale = 1 / math.sqrt(3 * attention.attention_head_size)
        parts = (attention.query_proj, attention.key_proj, attention.value_proj)
        self.project = nn.Linear(table.shape[1], 3 * attention.all_head_size, device="meta")
        self.project.weight = nn.Parameter(torch.cat([part.weight for part in parts]))
        self.project.bias = nn.Parameter(torch.cat([part.bias for part in parts]))
        self.mix, self.mixed_norm = stock.attention.output.dense, stock.attention.output.LayerNorm
        self.widen, self.activate = stock.intermediate.dense, stock.intermediate.intermediate_act_fn
        self.narrow, self.norm = stock.output.dense, stock.output.LayerNorm
        self._position_queries, self._position_keys = (
            (part(table) * self._scale).unflatten(1, (self._heads, -1)).transpose(0, 1).contiguous()
            for part in parts[:2]
        )

    def forward(
        self, hidden: Tensor, blocks: list[AttentionBlock], first_only: bool = False
    ) -> Tensor:
        projected = self.project(hidden)
        attended = torch.cat(
            [self._attend(projected[block.tokens], block, first_only) for block in blocks]
        )
        if first_only:
            hidden = torch.cat([hidden[block.tokens][:: block.length] for block in blocks])
        hidden = self.mixed_norm(self.mix(attended).add_(hidden))
        return self.norm(self.narrow(self.activate(self.widen(hidden))).add_(hidden))

    def _attend(self, projected: Tensor, block: AttentionBlock, first_only: bool) -> Tensor:
        by_head = projected.unflatten(0, (-1, block.length)).unflatten(2, (3, self._heads, -1))
        queries, keys, values = by_head.permute(2, 0, 3, 1, 4)  # each: input, head, token, width
        position_queries = self._position_queries[:, block.table]
        queries = queries[:, :, :1] if first_only else queries
        positions = block.positions[: queries.shape[2]].expand(*queries.shape[:2], -1, -1)
        bias = (queries @ self._position_keys[:, block.table].mT).gather(3, positions)
        if first_only:  # each key then meets one position, and not the whole table
            bias += (position_queries[:, block.positions[0]] * keys).sum(3)[:, :, None]
        else:
            bias += (position_queries @ keys.mT).gather(2, positions)
        if block.padding is not None:
            bias += block.padding
        attended = functional.scaled_dot_product_attention(
            queries, keys, values, attn_mask=bias, scale=self._scale
        )
        return attended.transpose(1, 2).flatten(2).flatten(0, 1)
