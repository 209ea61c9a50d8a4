"""The sink that writes one file or store."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tiletool.batch.jobs import Job, check_takes
from tiletool.batch.outputs import Delivery, Item, Sink
from tiletool.errors import InputError
from tiletool.formats import sidecars
from tiletool.formats.encoding import Encoding
from tiletool.formats.registry import STANDARD_STREAM, Format
from tiletool.runtime.execution import Execution
from tiletool.tensor.boxes import Runs, Samples

_UNNAMED_TENSOR = "arr_0"  # as in np.savez


@dataclass(frozen=True)
class FileSink(Sink):
    job: Job
    origin: Format
    encoding: Encoding | None = None  # None for results that are numbers, which no lossy coding may change

    def check(self, items: Sequence[Item]) -> None:
        output, target = self.job.output, self.job.target_for(self.origin)
        check_holds(self.origin, target, len(items))
        check_takes(target, self.job.chunking, InputError)
        target.check_is_installed()
        if target.is_store and output == STANDARD_STREAM:
            raise InputError("a store is a folder, which standard output cannot take. Give --format npy or tif.")
        for sidecar in sidecars.sidecars_of(output):
            applies = not items[0].description.metadata.geo or sidecar.lower().endswith(sidecars.CAMERAS)
            if applies and sidecars.is_shared(sidecar, output):
                raise InputError(f"GDAL would apply another file's {sidecar} to {output}. Choose another name.")

    def memory(self, items: Sequence[Item], execution: Execution) -> int:
        target, picture = self.job.target_for(self.origin), items[0].description
        if not target.picture_types:
            return min(self._own_memory(execution), 2 * max(item.description.nbytes for item in items))
        may_have_alpha = picture.alpha != "none" or picture.metadata.nodata is not None
        is_exact = self.encoding is None or self.encoding.lossless or may_have_alpha
        return target.encoder_bytes[is_exact] * picture.nbytes * max(1, 3 // picture.channels)  # grey may become RGB

    def take(self, items: Sequence[Item], delivery: Delivery) -> None:
        job, target = self.job, self.job.target_for(self.origin)
        encoding = (self.encoding or Encoding(lossless=True))._replace(
            extension=job.extension or "", chunking=job.chunking
        )
        names = [key or _UNNAMED_TENSOR for item in items for key in item.results]
        descriptions = [tensor.description for item in items for tensor in item.results.values()]
        runs: list[Runs] = [delivery.runs(item, key) for item in items for key in item.results]
        # Computed before the output is created, so that most failures leave not even an empty folder.
        if target.picture_types:
            runs[0] = [_joined(list(runs[0]))]
        for place, result in enumerate(descriptions):
            if result.metadata.nodata is not None or result.palette is not None:
                from tiletool.formats.nodata import with_missing_marked

                runs[place], descriptions[place] = with_missing_marked(runs[place], result, target)
        if not target.picture_types:
            execution = delivery.share.execution
            encoding = encoding._replace(jobs=execution.jobs, memory=self._own_memory(execution))
            if target.is_store:
                from tiletool.batch.stores import write_store

                return write_store(job, items, list(zip(names, descriptions, runs, strict=True)), encoding, delivery)
            runs[0] = _started(iter(runs[0]))
        with delivery.share.staging.output(job.output, target.is_forward, job.may_replace) as file:
            if target.has_names:
                target.write_named(file, zip(names, descriptions, runs, strict=True))
            elif len(runs) > 1:
                target.write_series(file, list(zip(descriptions, runs, strict=True)), encoding)
            else:
                target.write(file, runs[0], descriptions[0], encoding)
            delivery.check_inputs()
        return None

    def _own_memory(self, execution: Execution) -> int:
        return execution.memory - computing_share(self.job, self.origin, execution).memory


def computing_share(job: Job, origin: Format, execution: Execution) -> Execution:
    """A writer of chunks takes half of the memory, in which to gather their rows."""
    has_chunks = job.output and (job.chunking.has_tiles or job.target_for(origin).is_store)
    return replace(execution, memory=execution.memory // 2) if has_chunks else execution


def check_holds(origin: Format, target: Format, tensors: int) -> None:
    """A TIFF holds the series of another, but has no place for names."""
    if tensors > 1 and not target.has_names and not (origin.has_series and target.has_series):
        raise InputError(
            f"{target.name} holds one tensor, and there are {tensors:,}. "
            f"Choose one with --tensor, or use --format npz, or {'tif' if origin.has_series else 'zarr'}."
        )


def _joined(runs: list[Samples]) -> Samples:
    return runs[0] if len(runs) == 1 else np.concatenate(runs, axis=None)


def _started(runs: Iterator[Samples]) -> Iterator[Samples]:
    first = list(itertools.islice(runs, 1))
    return itertools.chain((first.pop() for _ in range(len(first))), runs)  # popped, to be freed once it is written
