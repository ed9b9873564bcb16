"""An entailment model whose verdicts are planted."""

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, processors

LABELS = ("contradiction", "neutral", "entailment")


def nli_model(rule, labels=LABELS, window=1000):
    """The pair of model and tokenizer. `rule(premise, hypothesis)` gives the label, or None for equal logits."""
    vocabulary = {token: i for i, token in enumerate(["[PAD]", "[SEP]", "\n", *map(chr, range(32, 127))])}
    backend = Tokenizer(models.BPE(vocabulary, []))
    backend.post_processor = processors.TemplateProcessing("$A", "$A [SEP] $B", [("[SEP]", 1)])
    backend.decoder = decoders.Fuse()
    reader = hf.PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="[PAD]", sep_token="[SEP]")
    config = hf.BertConfig(hidden_size=4, num_hidden_layers=0, num_attention_heads=1, vocab_size=len(vocabulary))
    config.id2label, config.max_position_embeddings = dict(enumerate(label.upper() for label in labels)), window

    class Planted(hf.BertForSequenceClassification):
        def forward(self, input_ids, **_):
            logits = []
            for ids in input_ids.tolist():
                assert ids.count(1) == 1 and len(ids) <= window
                texts = ids[: ids.index(1)], [i for i in ids[ids.index(1) + 1 :] if i]
                verdict = rule(*map(backend.decode, texts))
                logits.append([9.0 * (label == verdict) for label in labels])
            return torch.tensor(logits)

    return Planted(config), reader
