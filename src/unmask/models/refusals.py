"""What to pass in place of a model that has no single score to explain."""

from unmask.core.errors import ModelError

_SIMILARITY = (
    "It does not say how to pool its embedding. For the similarity of a pair, pass a SentenceTransformer, or "
    'wrap(function, output="embedding") with a function from a list of texts or images to their embeddings.'
)
#: By words in the name of a pipeline's task or a model's class, in lower case and without dashes. The first counts.
_ADVICE = {
    ("imagetexttotext", "anytoany"): "For a prompt without images, pass (pipeline.model, pipeline.processor).",
    ("translation", "summarization", "text2text"): (
        "It may put a prefix before the text. Pass (pipeline.model, pipeline.tokenizer), and write the prefix yourself."
    ),
    ("questionanswering",): "If it reads only text, pass (pipeline.model, pipeline.tokenizer) and (question, context).",
    ("detection",): (
        "Its boxes change with the image. Pass a function from a list of images to one score each, such as the "
        "highest probability of one class among the boxes."
    ),
    ("segmentation", "depth", "maskgeneration"): (
        "Pass a function from a list of images to one score each, such as a class's mean probability in a region."
    ),
    ("speech", "audio", "whisper", "wav2vec", "forctc"): (
        "Pass a function from a batch of waveforms to one score each, such as the log-probability of a transcript, "
        "and number the waveform's segments in `parts`."
    ),
    ("zeroshot", "clip", "siglip"): "Pass a function from a list of images to their scores for your own labels.",
    ("encoderdecoder", "generation", "totext"): (
        "Pass a function from a list of inputs to one answer's log-probability."
    ),
    ("featureextraction", "model"): _SIMILARITY,
}


def refusal(cause: str, kind: str) -> ModelError:
    """`kind` is the name of the task or of the class."""
    key = kind.lower().replace("-", "")
    advice = next((advice for words, advice in _ADVICE.items() if any(word in key for word in words)), None)
    return ModelError(f"{cause} {advice or 'Pass a function from a list of inputs to the score to explain.'}")


def ambiguous_tuple(name: str) -> ModelError:
    return ModelError(
        f"{name} returns a tuple in which more than one item may hold the scores, as in (features, logits). "
        "Wrap it so that it returns the scores alone or, for a module, name its classes with labels."
    )
