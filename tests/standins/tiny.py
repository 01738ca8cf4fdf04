"""Tiny models with random weights, and a tokenizer whose ids decode to the exact text."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

SPECIAL = ["<pad>", "</s>", "[CLS]", "[SEP]"]
NLI_LABELS = {0: "entailment", 1: "neutral", 2: "contradiction"}
_ENCODER = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
_ENCODER |= {"num_attention_heads": 2, "vocab_size": 260, "pad_token_id": 0}


def tokenizer(single="[CLS]:0 $A:0 [SEP]:0"):
    """One token for each byte."""
    vocabulary = SPECIAL + sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({token: n for n, token in enumerate(vocabulary)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.post_processor = processors.TemplateProcessing(
        single=single,
        pair="[CLS]:0 $A:0 [SEP]:0 $B:1 [SEP]:1",
        special_tokens=[(token, n) for n, token in enumerate(SPECIAL)],
    )
    roles = dict(zip(("pad_token", "eos_token", "cls_token", "sep_token"), SPECIAL, strict=True))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **roles)


def deberta(**settings):
    config = transformers.DebertaV2Config(
        **_ENCODER,
        **settings,
        pooler_hidden_size=32,
        initializer_range=0.2,
        relative_attention=True,
        position_biased_input=False,
        position_buckets=32,
        share_att_key=True,
        norm_rel_ebd="layer_norm",
        pos_att_type=["p2c", "c2p"],
    )
    return _made(transformers.DebertaV2ForSequenceClassification, config)


def bert(**settings):
    config = transformers.BertConfig(**_ENCODER, **settings, initializer_range=0.2)
    return _made(transformers.BertForSequenceClassification, config)


def modernbert():
    ids = {"bos_token_id": 2, "cls_token_id": 2, "eos_token_id": 3, "sep_token_id": 3}
    config = transformers.ModernBertConfig(**_ENCODER, **ids, initializer_range=0.2)
    return _made(transformers.ModernBertForTokenClassification, config)


def t5(architecture):
    config = transformers.T5Config(
        vocab_size=260, d_model=16, d_kv=8, d_ff=32, num_layers=1, num_heads=2
    )
    return _made(getattr(transformers, architecture), config)


def _made(architecture, config):
    torch.manual_seed(0)
    return architecture(config).eval()


def save(folder, network, words=None):
    network.save_pretrained(folder)
    (words or tokenizer()).save_pretrained(folder)
    return str(folder)
