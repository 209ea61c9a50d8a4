"""The engine's refusals."""


class EngineError(ValueError):
    """A definition, a partitioning or a launch that the engine refuses. The message says why."""


class CapacityError(EngineError):
    """These sizes need more stage memory than a block may have. Smaller tiles, or no stage, would fit."""


class DeviceError(RuntimeError):
    """The device that was asked for is missing or has failed."""
