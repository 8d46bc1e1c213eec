"""Whether our processes see the GPU. Dynamo starts CUDA wherever it sees one, and no fork can use CUDA after that."""

import os

_DEVICE = "SHAPEFUZZ_DEVICE"


def use_gpu() -> None:
    """Call it before torch is imported. From then on, a process that forks for cases must not compile anything."""
    os.environ[_DEVICE] = "cuda"
    # The usual way to ask whether there is a GPU starts the driver, too.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"


def uses_gpu() -> bool:
    return os.environ.get(_DEVICE) == "cuda"


def hide_gpus() -> None:
    """Unless `use_gpu` has been called."""
    if not uses_gpu():
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
