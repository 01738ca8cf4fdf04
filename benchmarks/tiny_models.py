"""Near-free models: the default models' tokenizers and architectures, with tiny random weights."""

JUDGE = "MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
TINY = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
}


def write_tiny_models(folder):
    """Writes `folder`/judge and `folder`/embedder."""
    import torch
    from sentence_transformers import SentenceTransformer
    from transformers import AutoConfig, AutoModel, AutoTokenizer
    from transformers import AutoModelForSequenceClassification as Classifier

    torch.manual_seed(0)
    config = AutoConfig.from_pretrained(JUDGE, pooler_hidden_size=16, **TINY)
    Classifier.from_config(config).float().save_pretrained(folder / "judge")
    AutoTokenizer.from_pretrained(JUDGE).save_pretrained(folder / "judge")

    SentenceTransformer(EMBEDDER, device="cpu").save(str(folder / "embedder"))
    config = AutoConfig.from_pretrained(EMBEDDER, **TINY)
    AutoModel.from_config(config).save_pretrained(folder / "embedder")
    pooling = folder / "embedder" / "1_Pooling" / "config.json"
    pooling.write_text(pooling.read_text().replace("384", "16"))
