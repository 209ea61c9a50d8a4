"""`--stack`: a job's inputs as the members of one tensor."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from tiletool.batch.jobs import Job
from tiletool.batch.outcomes import cause_of
from tiletool.commands.inputs import InputOptions, can_be_read_again, opened_file
from tiletool.errors import InputError, about_member, ignoring
from tiletool.formats.metadata import descriptive
from tiletool.formats.opening import Opened
from tiletool.formats.registry import Format
from tiletool.tensor.axes import Choice, by_number
from tiletool.tensor.tensor import Tensor

if TYPE_CHECKING:
    from tiletool.ops.stack.view import Member

MemberConversion = Callable[[Tensor, Format], Tensor]


@dataclass(frozen=True)
class Stack(Opened):
    """Its format is the first member's."""

    axis: str
    members: Callable[[MemberConversion], list["Member"]]  # each as it is converted on its own

    def converted(self, convert: MemberConversion) -> Opened:
        from tiletool.ops.stack.view import stack

        return Opened(self.format, {None: lambda: stack(self.members(convert), self.axis)})


def opened_input(job: Job, options: InputOptions, memory: int) -> contextlib.AbstractContextManager[Opened]:
    return _opened_stack(job, options) if job.stacked else opened_file(job, options, memory)


@contextlib.contextmanager
def _opened_stack(job: Job, options: InputOptions) -> Iterator[Opened]:
    """The selection is applied to each member, so that they need agree only in what is selected."""
    from tiletool.ops.stack.view import Member, stack
    from tiletool.tensor.selection import Pick, pick_of, picks_of, select

    assert options.stack is not None
    axis, within = options.stack, list[tuple[int, Choice]]()

    @contextlib.contextmanager
    def opened(member: Job, convert: MemberConversion) -> Iterator[Tensor]:
        with files.opened(member) as (tensor, origin):
            yield convert(select(tensor, picks_of(tensor.description, within)), origin)

    def members(convert: MemberConversion) -> list[Member]:
        return [Member(each.input, partial(opened, each, convert)) for each in chosen]

    with contextlib.ExitStack() as held:
        files, chosen = _Files(options._replace(selection=()), held), job.stacked
        # A file gives its warnings again if it is selected. A pipe's header is read only once.
        hearing = ignoring() if can_be_read_again(chosen[0].input) else contextlib.nullcontext()
        with about_member(chosen[0].input), hearing, files.opened(chosen[0]) as (first, origin):
            axes = first.description.axes + axis if axis == "c" else axis + first.description.axes
        if axes.count(axis) > 1 and options.selection:
            raise InputError(f"its files have an axis {axis} already, so --select could mean either. Stack on another.")
        pick: Pick = range(len(chosen))
        for number, choice in by_number(options.selection, axes, "--select").items():
            if axes[number] == axis:
                pick = pick_of(choice, len(chosen), axis)
            else:
                within.append((number - (axis != "c"), choice))
        if isinstance(pick, int):
            with about_member(chosen[pick].input):
                tensor = held.enter_context(opened(chosen[pick], lambda tensor, _: tensor))
            yield Opened(origin, {None: lambda: tensor}, stacked=[chosen[pick].input])
        else:
            chosen = tuple(chosen[index] for index in pick)
            yield Stack(
                origin,
                {None: lambda: stack(members(lambda tensor, _: tensor), axis)},
                axis,
                members,
                stacked=[each.input for each in chosen],
            )


class _Files:
    """A file is opened each time that it is needed. A pipe cannot be, so it stays open."""

    def __init__(self, options: InputOptions, held: contextlib.ExitStack) -> None:
        self._options, self._held, self._pipes = options, held, dict[str, Opened]()

    @contextlib.contextmanager
    def opened(self, member: Job) -> Iterator[tuple[Tensor, Format]]:
        path, options = member.input, self._options
        with contextlib.ExitStack() as own:
            try:
                if not can_be_read_again(path) and path not in self._pipes:
                    self._pipes[path] = self._held.enter_context(opened_file(member._replace(family=path), options))
                file = self._pipes.get(path) or own.enter_context(opened_file(member, options))
            except OSError as error:
                raise InputError(cause_of(error)) from None
            _, tensor = file.sole_tensor("--stack takes one: choose it with --tensor.")
            # What describes one picture does not describe the stack.
            metadata = descriptive.stripped(tensor.description.metadata)
            if not isinstance(options.nodata, str):
                metadata = metadata._replace(nodata=options.nodata)
            yield tensor.redescribed(metadata=metadata), file.format
