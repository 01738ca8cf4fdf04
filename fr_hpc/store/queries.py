"""Embed queries with remembered tokens, which spares the process that holds the model much CPU."""

from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer

from fr_hpc.models.tokens import WordByWord
from fr_hpc.store.arrays import Vectors

# Capitals, accents and length each show if the model treats its text in some further way.
_TRIAL = [" Is the Naïve BRIDGE open? ", "It costs $1,200.50. " * 200]


def plain_queries(model: Any) -> "PlainQueries | None":
    """None unless the model is a pooled BERT without prompts and a trial gives its own vectors."""
    kinds = [type(module).__name__ for module in model]
    if kinds not in (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]):
        return None
    is_bert = model[0].auto_model.config.model_type == "bert" and model.tokenizer.is_fast
    if not is_bert or any(model.prompts.values()):
        return None
    queries = PlainQueries(model)
    ours, stock = queries.encode(_TRIAL, 2), model.encode_query(_TRIAL, show_progress_bar=False)
    return queries if ours.shape == stock.shape and np.allclose(ours, stock, atol=1e-4) else None


class PlainQueries:
    def __init__(self, model: Any) -> None:
        self._model = model
        # A copy, because transformers keeps changing the padding of its own.
        tokenizer = Tokenizer.from_str(model.tokenizer.backend_tokenizer.to_str())
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self._tokenizer = WordByWord(tokenizer)

    def encode(self, texts: list[str], batch_size: int) -> Vectors:
        most = self._model.max_seq_length
        encoded = (each.ids for each in self._tokenizer.encode(texts))
        rows = [ids if len(ids) <= most else ids[: most - 1] + ids[-1:] for ids in encoded]
        order = sorted(range(len(rows)), key=lambda place: -len(rows[place]))
        batches = (order[at : at + batch_size] for at in range(0, len(order), batch_size))
        with torch.inference_mode():
            vectors = torch.cat([self._embed([rows[n] for n in batch]) for batch in batches])
        ordered: Vectors = vectors.float().cpu().numpy()[np.argsort(order)]
        return ordered

    def _embed(self, longest_first: list[Any]) -> Any:
        padded = np.zeros((2, len(longest_first), len(longest_first[0])), np.int64)
        for line, ids in enumerate(longest_first):
            padded[0, line, : len(ids)] = ids
            padded[1, line, : len(ids)] = 1
        ids, mask = torch.from_numpy(padded).to(self._model.device)
        return self._model({"input_ids": ids, "attention_mask": mask})["sentence_embedding"]
