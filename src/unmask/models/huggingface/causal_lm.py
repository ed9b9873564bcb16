"""A Hugging Face causal language model, as it is, with its tokenizer."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import regex
import torch

from unmask.core.calls import call
from unmask.core.errors import InputError, ModelError, UnmaskError
from unmask.core.protocols import Differentiable, Generative
from unmask.core.tokens import Prompt
from unmask.inputs.text.messages import Message, for_template, read_messages, with_calls_as_text
from unmask.models.huggingface.kv_cache import is_recurrent, same_positions
from unmask.models.huggingface.pipeline_call import PipelineCall
from unmask.models.huggingface.tokenizer_copy import private_tokenizer
from unmask.models.libraries import pretrained_name
from unmask.models.torch.adapter import NetworkAdapter
from unmask.models.torch.network import Network

MAX_CHARACTERS = 1_000_000
MAX_TOKENS = 131_072  # for a model that states no window
_PIPELINE_TOKENS = 256  # that a pipeline writes unless it is told otherwise
_STARTS_WORD = regex.compile(r"(?![\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}])[\p{L}\p{N}\p{Sc}]")
_AWAITS_WORD = regex.compile(r"""(?:[\s\p{Ps}\p{Pi}\p{Sc}/_-]|(?:^|\s)["'])\Z""")
_JOINING_ODDS = 10  # how much likelier a word must be without a space before it, to get none
_OPEN, _CLOSE = "\U0010fffc", "\U0010fffd"  # for private use


class LanguageModel(NetworkAdapter, Generative):
    """A string is continued as it stands. A list of messages goes through the chat template."""

    input_kind = "text"

    def __init__(self, model: Network, tokenizer: Any, pipeline_call: PipelineCall | None = None) -> None:
        super().__init__(model)
        self.tokenizer, self.pipeline_call = private_tokenizer(tokenizer), pipeline_call
        self._options = pipeline_call.preprocess_options if pipeline_call else {}
        module: Any = model.module
        self.config = module.config.get_text_config()
        self.name = pretrained_name(module) or model.name
        causal = {getattr(layer, "is_causal", None) for layer in module.modules()} - {None}
        if causal == {False} and getattr(self.config, "is_decoder", None) is False:
            raise ModelError(
                f"{self.name} is an encoder, in which each token sees the later ones, so it cannot continue a text. "
                "Load it with the class that it was trained as, or with is_decoder=True if it was trained so."
            )
        stated = (getattr(self.config, key, None) for key in ("max_position_embeddings", "max_seq_len"))
        self.window: int = next(filter(None, stated), MAX_TOKENS)
        self.has_chat = bool(getattr(tokenizer, "chat_template", None))
        parameters = inspect.signature(getattr(module, "get_base_model", lambda: module)().forward).parameters
        self._takes_logits_to_keep, self._cache_name = (
            "logits_to_keep" in parameters,
            "cache" if "cache" in parameters else "past_key_values",
        )
        self._takes_positions = "position_ids" in parameters
        # An adapter that learns a prompt puts it in front of every pass, also of one that goes on from a cache.
        self._can_cache = not getattr(getattr(module, "active_peft_config", None), "is_prompt_learning", False)
        ends = getattr(getattr(self.module, "generation_config", None), "eos_token_id", None)
        #: The tokens that end an answer.
        self.end_tokens: set[int] = {int(end) for end in np.ravel([ends]) if end is not None} | {tokenizer.eos_token_id}

    @property
    def module(self) -> Any:
        return self.network.module

    def predict(self, batch: Any) -> Any:
        raise ModelError(f"{self.name} writes text, and has no fixed classes. Use unmask.explain or unmask.llm.")

    def differentiable(self, batch: Any) -> Differentiable:
        raise ModelError(f"{self.name} has gradients only for one prompt and one answer.")

    def prompt(self, given: Any, room: int = 0) -> Prompt:
        """Read a string or messages, and insist that `room` more tokens fit in the window."""
        if isinstance(given, str):
            prefix = self._options.get("prefix", "")
            text, free = prefix + given, tuple((len(prefix) + a, len(prefix) + b) for a, b in self._user_spans(given))
        else:
            text, free = self._render(given)
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"The prompt has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}.")
        if not text.strip():
            raise InputError("The prompt is empty. Give the model some text.")
        prompt = replace(self.encode(text, not isinstance(given, str)), free=free)
        self.require_room(len(prompt.ids), room)
        if self.pipeline_call:
            self._verify_pipeline_ids(self.pipeline_call, given, prompt.ids)
        return prompt

    def _verify_pipeline_ids(self, pipeline_call: PipelineCall, given: Any, ids: np.ndarray) -> None:
        from transformers.pipelines.text_generation import Chat

        x = given if isinstance(given, str) else Chat(list(given))
        pipeline_ids = call(self, partial(pipeline_call.pipeline.preprocess, x, **self._options))["input_ids"][
            0
        ].tolist()
        if pipeline_ids != ids.tolist():
            cause = "its own preprocess" if "preprocess" in pipeline_call.overridden else "its truncation or padding"
            raise ModelError(
                f"Through {cause}, {pipeline_call.name} gives the model {len(pipeline_ids):,} tokens that are not the "
                f"prompt's {len(ids):,}. Pass (pipeline.model, pipeline.tokenizer), and the text that the model is to "
                "read."
            )

    def require_room(self, tokens: int, room: int = 0) -> None:
        """Raise an InputError unless a prompt of so many `tokens`, and `room` more, fit in the window."""
        if tokens + room > self.window:
            more = f", and the answer needs {room:,} more" if room else ""
            raise InputError(
                f"The prompt has {tokens:,} tokens{more}, but the window of {self.name} holds {self.window:,}. "
                "Shorten it."
            )

    def encode(self, text: str, chat: bool, finished: bool = False) -> Prompt:
        """Tokenise once: a template, or a text that opens with the start token, gets no second one.

        Only a `finished` text gets the end token that some tokenizers append.
        """
        started = chat or (self.tokenizer.bos_token and text.startswith(self.tokenizer.bos_token))
        if self.pipeline_call and not chat:  # a pipeline adds what its tokenizer adds, whatever the text
            options = self._options | self._options.get("tokenizer_encode_kwargs", {})
            started, finished = options.get("add_special_tokens") is False, True
        if regex.search(r"\p{Cs}", text):
            raise InputError("The text holds half of a character (a lone surrogate). Decode it again from its source.")
        encoding = self.tokenizer(text, add_special_tokens=not started, return_offsets_mapping=True, verbose=False)
        ids, spans = encoding["input_ids"], encoding.get("offset_mapping")
        if spans is None:
            raise ModelError(f"The tokenizer of {self.name} does not give its tokens' places. Load its fast version.")
        if not finished:
            last = max((i for i, side in enumerate(encoding.sequence_ids()) if side is not None), default=0)
            ids, spans = ids[: last + 1], spans[: last + 1]
        if not ids:  # a network cannot read no tokens at all
            ids, spans = [self.tokenizer.bos_token_id or self.tokenizer.eos_token_id or 0], [(0, 0)]
        return Prompt(text, np.array(ids), np.array(spans), ((0, len(text)),), chat)

    def _user_spans(self, text: str) -> tuple[tuple[int, int], ...]:
        """All but the special tokens, and the role that follows one in a text that has been through a template."""
        special = {str(token) for token in self.tokenizer.added_tokens_decoder.values() if token.special}
        pattern = regex.compile(r"\L<special>(?:(?:system|user|assistant|model)\b)?", special=list(special))
        edges = [0, *(edge for match in pattern.finditer(text) for edge in match.span() if special), len(text)]
        return tuple(zip(edges[::2], edges[1::2], strict=True))

    def _render(self, given: Any) -> tuple[str, tuple[tuple[int, int], ...]]:
        messages = self.chat_messages(read_messages(given))
        if not any(message["content"].strip() for message in messages):
            raise InputError("The messages are empty. Give the model some text.")
        text = self.templated(messages)
        # Marks around each message show where the template puts it, even if the template has the same words.
        marked = [
            {**m, "content": regex.sub(r"(?s)\S(?:.*\S)?", rf"{_OPEN}\g<0>{_CLOSE}", m["content"])} for m in messages
        ]
        # A template may drop a mark with the start of a message, as with the reasoning in an earlier answer.
        split = regex.split(f"{_OPEN}([^{_OPEN}{_CLOSE}]*){_CLOSE}", self.templated(marked))
        pieces = [piece.replace(_OPEN, "").replace(_CLOSE, "") for piece in split]
        if "".join(pieces) != text:
            raise ModelError(f"The chat template of {self.name} rewrites the messages. Apply it, and pass the string.")
        edges = np.cumsum([len(piece) for piece in pieces[:-1]]).tolist()
        return text, tuple(zip(edges[::2], edges[1::2], strict=True))

    def chat_messages(self, messages: list[Message]) -> list[Message]:
        """Logged messages as this model's template takes them."""
        if not self.has_chat:
            raise InputError(f"{self.name} has no chat template, so it cannot read messages. Pass a string.")
        messages = for_template(messages)
        return messages if self.template_mentions("tool_calls") else list(map(with_calls_as_text, messages))

    def template_mentions(self, variable: str) -> bool:
        """Whether the chat template has a place for something, such as "tools"."""
        return bool(regex.search(rf"\b{variable}\b", str(self.tokenizer.chat_template)))

    def templated(self, messages: list[Message], tools: list[Message] | None = None, finished: bool = False) -> str:
        """The text of `chat_messages`. Unless they are `finished`, it ends where the model goes on."""
        resumes = not finished and self._options.get("continue_final_message", messages[-1]["role"] == "assistant")
        options: dict[str, Any] = {key: self._options[key] for key in ("tools", "documents") if key in self._options}
        options |= self._options.get("tokenizer_encode_kwargs", {})
        options |= {"tokenize": False, "continue_final_message": resumes} | ({"tools": tools} if tools else {})
        options["add_generation_prompt"] = not (resumes or finished)
        try:
            return self.tokenizer.apply_chat_template(list(messages), **options)
        except Exception as error:
            raise InputError(f"The chat template of {self.name} refuses these messages: {error}") from error

    def continuations(self, prompt: Prompt, answer: Any, foil: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """The ids of an answer and of any foil, each without a space if the model expects that, as after "2+2="."""
        given = [("answer", answer)] if foil is None else [("answer", answer), ("foil", foil)]
        spellings = [[self.continuation(prompt, text, what, space) for space in (True, False)] for what, text in given]
        ids = [pair[joins] for pair, joins in zip(spellings, self._expects_no_space(prompt, spellings), strict=True)]
        return ids[0], None if foil is None else ids[1]

    def _expects_no_space(self, prompt: Prompt, spellings: list[list[np.ndarray]]) -> list[bool]:
        """For each text, whether its second spelling is far likelier, both in its first token and as a whole.

        A text that is about as likely either way, such as a wrong sum, follows one that is far likelier than it.
        """
        if all(spaced[0] == joined[0] for spaced, joined in spellings):
            return [False] * len(spellings)

        def log_probability(ids: np.ndarray) -> float:
            logits = self.run(np.r_[prompt.ids, ids[:-1]][None], len(ids)).logits[0]
            return float(logits.float().log_softmax(-1)[range(len(ids)), ids.tolist()].sum())

        def outweighs(one: np.ndarray, other: np.ndarray) -> bool:
            least = np.log(_JOINING_ODDS)
            return bool(
                first[one[0]] - first[other[0]] > least and log_probability(one) - log_probability(other) > least
            )

        with self.session(), torch.no_grad():
            first = self.next_token_logits(self.run(prompt.ids[None]))
            expected = [joined for spaced, joined in spellings if outweighs(joined, spaced)]
            return [
                any(outweighs(other, spaced) for other in expected) and not outweighs(spaced, joined)
                for spaced, joined in spellings
            ]

    def continuation(self, prompt: Prompt, answer: Any, what: str = "answer", space: bool = True) -> np.ndarray:
        """The ids of an answer that follows the prompt: a word gets a space before it. Ids are taken as they are."""
        if not isinstance(answer, str):
            ids = np.ravel(answer)
            if ids.dtype.kind not in "iu" or not len(ids) or not 0 <= ids.min() <= ids.max() < self.config.vocab_size:
                raise InputError(f"The {what} is a text or token ids of {self.name}, not {str(answer)[:60]!r}.")
        elif not answer or (not answer.strip() and "\n" not in answer):
            raise InputError(f"The {what} is empty. Give the text that follows the prompt.")
        else:
            spaced = space and _STARTS_WORD.match(answer) and not _AWAITS_WORD.search(prompt.text[-2:])
            added = self.tokenizer.added_tokens_decoder.get(int(prompt.ids[-1]))
            marker = added is not None and (added.special or prompt.chat)
            ids = self._answer_ids(prompt, " " + answer if spaced and not marker else answer)
        self.require_room(len(prompt.ids), len(ids))
        return ids

    def _answer_ids(self, prompt: Prompt, answer: str) -> np.ndarray:
        """Tokenise the answer in the prompt's context or, if a token would span the two, after a line break.

        Some tokenizers put a space before a text that stands alone.
        """
        for before in (prompt, self.encode("\n", True)):
            ids = self.encode(before.text + answer, before.chat).ids
            if len(ids) > len(before.ids) and np.array_equal(ids[: len(before.ids)], before.ids):
                return ids[len(before.ids) :]
        return np.array(self.tokenizer(answer, add_special_tokens=False, verbose=False)["input_ids"])

    def decode(self, ids: Any, after: Any = ()) -> str:
        """The text that these tokens add to those before them, leading space included."""
        to_text = partial(self.tokenizer.decode, clean_up_tokenization_spaces=False)
        before = [int(token) for token in after[-4:]]
        while "\ufffd" in (head := to_text(before)):  # a part of a character would spoil the bytes that follow it
            del before[0]
        whole = to_text([*before, *map(int, ids)])
        return whole[len(head) :] if whole.startswith(head) else self.decode(ids)

    def run(self, ids: Any, last: int = 1, cache: Any = None, **options: Any) -> Any:
        """The model's own output for (batch, tokens) ids, with logits for the last few positions alone."""
        ids = torch.as_tensor(ids, device=self.network.device)
        options = (
            {"use_cache": cache is not None}
            | options
            | ({"logits_to_keep": last} if self._takes_logits_to_keep else {})
        )
        if cache is not None:
            options[self._cache_name] = cache
        if self._takes_positions and is_recurrent(cache):  # some of these models would count from 0 again
            places = int(cache.get_seq_length()) + torch.arange(ids.shape[1], device=ids.device)
            options["position_ids"] = places.expand_as(ids)
        try:
            output = self.network.call_module(input_ids=ids, **options)
        except (UnmaskError, torch.OutOfMemoryError):
            raise
        except (RuntimeError, IndexError, ValueError, TypeError) as error:
            raise ModelError(
                f"{self.name} failed on its input ({type(error).__name__}: {str(error)[:300]}). "
                "Check that the tokenizer is the model's own."
            ) from error
        output.logits = output.logits[:, -last:]
        if output.logits.isnan().any():
            raise ModelError(f"{self.name} returned NaN. Run it in float32.")
        return output

    def reusable_cache(self, output: Any, read: int, more: int = 1) -> Any:
        """The cache of a text of `read` tokens, if it will serve for so many `more` in one pass."""
        cache = getattr(output, self._cache_name, None)
        serves = self._can_cache and same_positions(self.config, read, read + more)
        return cache if serves and not (more > 1 and is_recurrent(cache)) else None

    def next_token_logits(self, output: Any) -> np.ndarray:
        """The next token's logits. One that the model rules out stays finite, so that a result can hold it."""
        return output.logits[0, -1].float().clamp(min=-1e30).cpu().numpy()

    @torch.no_grad()
    def generate_with_logits(
        self, ids: np.ndarray, most: int, choose: Callable[[np.ndarray], Any] = np.argmax
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Each generated token and the logits that it was chosen from, up to an end token or the window's end."""
        written: list[int] = []
        cache = None
        for _ in range(min(most, self.window - len(ids))):
            output = self.run([[*ids, *written] if cache is None else written[-1:]], 1, cache, use_cache=True)
            cache, logits = self.reusable_cache(output, len(ids) + len(written)), self.next_token_logits(output)
            written.append(int(choose(logits)))
            yield written[-1], logits
            if written[-1] in self.end_tokens:
                return

    def generate(self, ids: np.ndarray, most: int) -> Iterator[int]:
        """The tokens that the model generates without sampling, under the generation settings of any pipeline."""
        if self.pipeline_call is None:
            return (token for token, _ in self.generate_with_logits(ids, most))
        pipeline, options = self.pipeline_call.pipeline, self.pipeline_call.forward_options
        settings = self.module.generation_config.to_diff_dict() | getattr(pipeline, "_generate_kwargs", {}) | options
        limit = settings.get("max_new_tokens") or (settings.get("max_length") or len(ids) + _PIPELINE_TOKENS) - len(ids)
        options = options | {"do_sample": False, "max_length": None, "num_return_sequences": 1}
        options["max_new_tokens"] = max(1, min(most, limit, self.window - len(ids)))
        inputs = {"input_ids": torch.tensor(ids)[None], "prompt_text": ""}
        inputs["attention_mask"] = torch.ones(1, len(ids), dtype=torch.long)
        written = call(self, partial(pipeline.forward, inputs, **options))["generated_sequence"]
        return iter(written[0, 0, len(ids) :].tolist())

    def generate_answer(
        self, ids: np.ndarray, most: int, stop: Callable[[str], bool] = lambda text: False
    ) -> np.ndarray:
        """What `generate` gives, without the end token, up to a text that `stop` accepts."""
        written: list[int] = []
        for token in self.generate(ids, most):
            if token in self.end_tokens:
                break
            written.append(token)
            if stop(self.decode(written)):
                break
        return np.array(written, dtype=int)
