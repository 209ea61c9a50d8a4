"""`tiletool tune`."""

from typing import TYPE_CHECKING, Annotated

from tiletool.cli.options import Inputs, Machine, Quiet, option
from tiletool.cli.streams import say
from tiletool.errors import UsageError

if TYPE_CHECKING:
    from tiletool.batch.planning import Request

HELP = """Time other partitionings of a command's work on this machine, and save the best as a preset.

It takes the command's inputs and options, and writes none of its outputs.

Examples:
  {example} --save mine.toml
"""
EXAMPLES = {
    "resample": "tiletool tune resample photos/ --size 1024",
    "reduce": "tiletool tune reduce stack.ome.tif --op max --axis z",
    "decode": "tiletool tune decode model.gguf",
}
_GROUP = "Tuning"


def tune(
    request: "Request",
    inputs: Inputs,
    machine: Machine,
    save: Annotated[str, option(_GROUP, "The preset to write, or - for standard output.", metavar="FILE")],
    seconds: Annotated[float, option(_GROUP, "Try no new candidate after this long.", min=0, metavar="N")] = 60,
    quiet: Quiet = False,
) -> None:
    from tiletool.batch.collisions import check_outputs
    from tiletool.batch.planning import plan_batch
    from tiletool.batch.staging import Staging
    from tiletool.runtime.presets import text_of
    from tiletool.tuning.search import Search
    from tiletool.tuning.workloads import sample_of

    def tell(message: str) -> None:
        if not quiet:
            say(message)

    execution, batch = machine.execution(), plan_batch(request, inputs.sources())
    read = (path for job in batch.jobs for path in request.command.inputs_of(job))
    check_outputs([("the preset", save)], read)
    # The file is made first, so that a place where it cannot be is known before the search.
    with Staging().output(save, is_forward=True) as file:
        tuned = Search(sample_of(batch, execution), execution, tell).run(seconds)
        if not tuned.keys:
            raise UsageError("no kernel runs on these inputs with these options, so there is nothing to tune.")
        file.write(text_of(tuned.preset, tuned.keys, f"Tuned for {request.name}").encode())
    if tuned.wrong:
        say(f"warning: candidates left out for giving other results: {tuned.wrong:,}. Run `tiletool doctor`.")
    verdict = f"{tuned.gain:.2f} times as fast as at the start" if tuned.gain > 1 else "none was surely faster"
    tell(f"{save}: {verdict} (candidates timed: {tuned.tried:,})")
