"""From LLVM IR to machine code."""

from functools import cache
from typing import Any

from llvmlite import binding

from tile_engine.cpu.convention import ENTRY
from tile_engine.cpu.linking import Linked
from tile_engine.cpu.processor import Processor


def linked_by_llvm(code: bytes, processor: Processor) -> Linked:
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine(processor))
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return Linked(engine.get_function_address(ENTRY), engine)


def object_code(source: str, processor: Processor) -> bytes:
    machine = _machine(processor)
    return bytes(machine.emit_object(_optimized(source, machine, processor)))


def assembly(source: str, processor: Processor) -> str:
    machine = _machine(processor)
    return str(machine.emit_assembly(_optimized(source, machine, processor)))


def _optimized(source: str, machine: Any, processor: Processor) -> Any:
    module = binding.parse_assembly(source)
    module.triple, module.data_layout = processor.triple, str(machine.target_data)
    module.verify()
    options = binding.create_pipeline_tuning_options(speed_level=2)
    # The vectors and the unrolling are the partitioning's to choose.
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    builder = binding.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return module


def _machine(processor: Processor) -> Any:
    _initialize()
    target = binding.Target.from_triple(processor.triple)
    return target.create_target_machine(cpu=processor.name, features=processor.features, opt=2, jit=True)


@cache
def _initialize() -> None:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
