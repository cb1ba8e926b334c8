"""An Inspect task whose samples each get a cell, and a scripted model that solves it.

    inspect eval examples/inspect/count_words.py

The one line that concerns Ampoule is `sandbox="ampoule"`.
"""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessage, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import match
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash


def scripted(messages: list[ChatMessage], *_: object) -> ModelOutput:
    """Stands in for a model: it calls the tool, and then answers with what the tool said."""
    if messages[-1].role == "tool":
        output = ModelOutput.from_content("mockllm", messages[-1].text.strip())
    else:
        output = ModelOutput.for_tool_call("mockllm", "bash", {"command": "wc -w < story.txt"})
    output.usage = ModelUsage()  # or Inspect would download a tokenizer to work it out
    return output


@task
def count_words(samples: int = 20) -> Task:
    question = "How many words does story.txt have? End with the number."
    return Task(
        dataset=[
            Sample(question, target=str(count), files={"story.txt": "word " * count})
            for count in range(1, samples + 1)
        ],
        solver=[use_tools(bash(timeout=60)), generate()],
        scorer=match(numeric=True),
        model=get_model("mockllm/model", custom_outputs=scripted),
        sandbox="ampoule",
    )
