"""Which GPU a script means."""

import ctypes

NO_GPU = "there is no NVIDIA GPU, or no driver for it: Planish runs on the CPU, in the host's memory"


def current_gpu() -> int | None:
    """The device of this thread's CUDA context, as with TensorRT; else the first. None if there is no GPU."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    count, ordinal = ctypes.c_int(), ctypes.c_int()
    if driver.cuInit(0) != 0 or driver.cuDeviceGetCount(ctypes.byref(count)) != 0 or count.value == 0:
        return None
    return ordinal.value if driver.cuCtxGetDevice(ctypes.byref(ordinal)) == 0 else 0
