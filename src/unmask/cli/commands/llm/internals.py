"""`unmask llm inspect`, each of its views alone, and `heads` and `patch`."""

import sys
from typing import Annotated, Literal

from typer import Option

from unmask.cli.commands.llm.options import PromptOptions, PromptSetOptions
from unmask.cli.options import Seed, grouped

Temperature = Annotated[float, Option(min=0, metavar="T", help="Below 1 favours likely tokens; above 1 spreads out.")]
Length = Annotated[int, Option(min=1, metavar="N", help="The most tokens to write.")]
Top = Annotated[int, Option(min=1, metavar="N", help="How many tokens to list.")]
Answer = Annotated[str | None, Option(metavar="TEXT", help="The answer to follow.")]
Foil = Annotated[str | None, Option(metavar="TEXT", help="A rival answer. Default: the average token.")]


@grouped
def inspect(prompt: PromptOptions, length: Length = 40, temperature: Temperature = 1.0, seed: Seed = 0) -> None:
    """Follow a prompt through the model. With -o page.html, on one interactive page."""
    prompt.run("inspect", length, temperature, seed)
    if not prompt.outputs and not prompt.as_json:
        print("Add -o page.html for the interactive page.", file=sys.stderr)


@grouped
def tokens(prompt: PromptOptions) -> None:
    """Show the pieces that the model reads, with their ids."""
    prompt.run("tokens")


@grouped
def neighbours(prompt: PromptOptions, top: Top = 8) -> None:
    """Find the tokens with the nearest embeddings, and what position adds."""
    prompt.run("neighbours", top)


@grouped
def attention(
    prompt: PromptOptions,
    layer: Annotated[list[int] | None, Option(min=0, metavar="N", help="Only this layer, from 0. Repeatable.")] = None,
    seed: Seed = 0,
) -> None:
    """Show what each token attends to, and label heads by what they are measured to do."""
    prompt.run("attention", layer or None, seed)


@grouped
def lens(
    prompt: PromptSetOptions,
    answer: Annotated[str | None, Option(metavar="TEXT", help="The answer to follow. Default: the model's.")] = None,
    foil: Foil = None,
    positions: Annotated[int, Option(min=1, metavar="N", help="How many of the last positions to read.")] = 6,
) -> None:
    """Watch the prediction form, layer by layer."""
    prompt.run_set("lens", {"answer": answer, "foil": foil}, set(), positions=positions)


@grouped
def next_tokens(prompt: PromptOptions, temperature: Temperature = 1.0, top: Top = 10) -> None:
    """Show the distribution of the next token."""
    prompt.run("next_tokens", temperature, top)


@grouped
def generate(prompt: PromptOptions, length: Length = 40, temperature: Temperature = 1.0, seed: Seed = 0) -> None:
    """Write a greedy and a sampled continuation, with each token's alternatives."""
    prompt.run("generate", length, temperature, seed)


@grouped
def heads(prompt: PromptSetOptions, answer: Answer = None, foil: Foil = None) -> None:
    """Find the heads and MLPs that wrote an answer directly."""
    prompt.run_set("heads", {"answer": answer, "foil": foil}, {"answer"})


@grouped
def patch(
    prompt: PromptSetOptions,
    corrupted: Annotated[
        str | None, Option(metavar="TEXT", help="The prompt with something changed, in as many tokens.")
    ] = None,
    answer: Answer = None,
    foil: Foil = None,
    method: Annotated[Literal["exact", "gradient"], Option(help="gradient is a fast estimate.")] = "exact",
    budget: Annotated[
        int, Option(min=1, metavar="N", help="The most runs that exact patching may take a pair.")
    ] = 4000,
) -> None:
    """Find the activations that restore an answer when copied into a corrupted run."""
    texts = {"corrupted": corrupted, "answer": answer, "foil": foil}
    prompt.run_set("patch", texts, {"corrupted", "answer"}, method=method, budget=budget)


COMMANDS = (inspect, tokens, neighbours, attention, lens, next_tokens, generate, heads, patch)
