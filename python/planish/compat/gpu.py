"""Which GPU a script means, and what it has put there."""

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


def read_memory(source: int, target: int, size: int) -> int:
    """Copies from the device to the host, up to the end of the source's allocation. Returns the bytes copied."""
    if current_gpu() is None:
        ctypes.memmove(target, source, size)
        return size
    driver, base, length = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64(), ctypes.c_size_t()
    address = ctypes.c_uint64(source)
    if driver.cuMemGetAddressRange_v2(ctypes.byref(base), ctypes.byref(length), address) != 0:
        return 0
    size = min(size, base.value + length.value - source)
    driver.cuCtxSynchronize()  # The script may have filled it on any stream.
    return 0 if driver.cuMemcpyDtoH_v2(ctypes.c_void_p(target), address, ctypes.c_size_t(size)) else size
