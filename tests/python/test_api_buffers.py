"""Running on the caller's memory and streams: bare addresses, PyTorch and CuPy."""

import ctypes

import numpy as np
import pytest

from api_models import ADD, convolutions, noise, positives
from test_api import load, planish


class Driver:
    """Calls CUDA as a program of the user's does."""

    def __init__(self):
        self.library = ctypes.CDLL("libcuda.so.1")
        self.cuInit(0)

    def __getattr__(self, name):
        def call(*arguments):
            status = getattr(self.library, name)(*(ctypes.c_void_p(x) if type(x) is int else x for x in arguments))
            assert status == 0, f"{name} gave {status}"

        return call

    def new(self, name, *arguments):
        handle = ctypes.c_void_p()
        getattr(self, name)(ctypes.byref(handle), *arguments)
        return handle.value


class Memory:
    """Bytes of the device, which start as 0xEE."""

    def __init__(self, driver, size=4096):
        self.driver, self.host = driver, np.full(size, 0xEE, np.uint8)
        self.address = driver.new("cuMemAlloc_v2", size) if driver else self.host.ctypes.data
        self.write(0, self.host.copy())

    def write(self, offset, array):
        if self.driver:
            self.driver.cuMemcpyHtoD_v2(self.address + offset, array.ctypes.data, array.nbytes)
            self.driver.cuCtxSynchronize()
        else:
            ctypes.memmove(self.address + offset, array.ctypes.data, array.nbytes)
        return self.address + offset

    def read(self, offset, count):
        if self.driver:
            self.driver.cuMemcpyDtoH_v2(self.host.ctypes.data, self.address, self.host.nbytes)
        return np.frombuffer(self.host.tobytes(), np.float32, count, offset)


UNTOUCHED = np.frombuffer(b"\xee" * 4, np.float32)[0]


@pytest.fixture
def driver(device):
    """On a GPU, with a CUDA context that is not the primary one, as PyCUDA makes."""
    if device == "cpu":
        yield None
        return
    driver = Driver()
    driver.new("cuCtxCreate_v2", 0, 0)
    yield driver
    driver.new("cuCtxPopCurrent_v2")  # Engines that are still alive need it.


def test_addresses_may_have_any_alignment_and_be_shared(device, driver):
    context, a, b = load(ADD, device).context(), noise(3, 5), noise(3, 5, seed=1)
    assert context.set_shapes({"a": (3, 5), "b": b.shape}) == {"sum": (3, 5), "neg": (3, 5)}
    for shift, sum_at in [(0, 512), (0, 512), (4, 516), (1, 513), (0, 0), (0, 512)]:
        memory, stream = Memory(driver), driver.new("cuStreamCreate", 1) if driver else 0
        inputs = [memory.write(shift, a), memory.write(256 + shift, b)]
        context.enqueue([*inputs, memory.address + sum_at, memory.address + 1024 + shift], stream)
        if driver:
            driver.cuStreamSynchronize(stream)
            driver.cuStreamDestroy_v2(stream)
        assert memory.read(sum_at, 16).tolist() == [*(a + b).flat, UNTOUCHED]
        assert memory.read(1024 + shift, 16).tolist() == [*(-a).flat, UNTOUCHED]
    context.enqueue([*inputs, 0, 0])
    np.testing.assert_array_equal(context.output("sum"), a + b)
    with pytest.raises(planish.Error, match='"b" has no address'):
        context.enqueue([inputs[0], 0, 0, 0])


@pytest.mark.parametrize("declared", ["4", "k"])
def test_shapes_that_depend_on_data_are_checked_before_writing(device, driver, declared):
    context = load(positives(declared), device).context()
    capacities = None if declared == "4" else {"kept": 16}
    for values, kept in [([1, -2, 3, -4, -5, 6], [1, 3, 6]), ([-1] * 6, []), ([1, 2, 3, 4, 5, -6], None)]:
        memory = Memory(driver)
        assert context.set_shapes([(6,)]) == {"kept": (4 if declared == "4" else -1,), "same": (6,)}
        addresses = [memory.write(0, np.array(values, np.float32)), memory.address + 256, memory.address + 512]
        if kept is None:
            with pytest.raises(planish.Error, match=r'"kept" is float32\[5\], which takes 20 bytes.* has 16'):
                context.enqueue(addresses, capacities=capacities)
            assert context.output("kept").tolist() == values[:5]
            assert set(memory.read(256, 100)) == {UNTOUCHED}
            continue
        context.enqueue(addresses, capacities=capacities)
        context.synchronize()
        assert context.output_shapes == {"kept": (len(kept),), "same": (6,)}
        assert memory.read(256, len(kept) + 1).tolist() == [*kept, UNTOUCHED]
        assert memory.read(512, 6).tolist() == values


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_pytorch_tensors_come_back_as_tensors(device, torch):
    engine, a = load(ADD, device), torch.randn(6, 8, device=device, requires_grad=True)
    for x in (a, a.T, a[1:, 1::2], a.flatten()[1:7].view(2, 3), a[:1].expand(4, 8), a[:0]):
        found = engine.run({"a": x, "b": x.detach().cpu().numpy()})
        assert torch.equal(found["sum"], x + x) and torch.equal(found["neg"], -x)
    assert torch.equal(load(positives("k"), device).run(a[0])["kept"], a[0][a[0] > 0])


def test_runs_on_like_tensors_read_each_afresh(device, torch):
    engine = load(ADD, device)
    squares = torch.randn(4, 6, 6, device=device)
    given = [squares[0], squares[1], squares[2].T, squares[3], squares[3, :2], squares[0].cpu()]
    results = [engine.run([x, x]) for x in given]
    assert all(torch.equal(found["sum"], x + x) for found, x in zip(results, given, strict=True))
    with pytest.raises(planish.Error, match="int32"):
        engine.run([given[-1].int(), given[-1]])


def test_a_run_follows_pytorchs_current_stream(gpu, torch):
    engine, results = load(ADD, "cuda"), []
    for value in range(6):
        with torch.cuda.stream(torch.cuda.Stream()):
            a = torch.zeros(64, 64, device="cuda")
            torch.cuda._sleep(20_000_000)
            a += value
            results.append(engine.run([a, a])["sum"] + 1)
    torch.cuda.synchronize()
    assert [result.unique().tolist() for result in results] == [[2 * value + 1] for value in range(6)]
    with pytest.raises(planish.Error, match="is on cuda:0, and the engine on cpu"):
        load(ADD).run([a, a])


@pytest.mark.parametrize("warm_runs", [1, 3])
def test_a_run_can_be_captured_into_the_callers_graph(gpu, torch, warm_runs):
    engine, x = load(convolutions(), "cuda"), torch.randn(2, 8, 6, 6, device="cuda")
    context, graph = engine.context(), torch.cuda.CUDAGraph()
    for _ in range(warm_runs):
        context.run(x)
    with torch.cuda.graph(graph):
        y = context.run(x)["y"]
    x.normal_()
    graph.replay()
    assert torch.equal(y, engine.run(x)["y"])
    with pytest.raises(planish.Error, match="captured from this context at other shapes"):
        context.run(x[:1])
    cold = engine.context()
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(planish.Error, match="Run the context once"):
        cold.run(x + 1)


def test_cupy_arrays_and_other_producers_are_waited_for(gpu, torch):
    cupy = pytest.importorskip("cupy")
    engine, a = load(ADD, "cuda"), noise(6, 8)

    class Other:
        def __init__(self, array):
            self.__dlpack__, self.device = array.__dlpack__, array.__dlpack_device__()

        def __dlpack_device__(self):
            return self.device

    for wrap in (lambda late: late, Other):
        with cupy.cuda.Stream(non_blocking=True), torch.cuda.stream(torch.cuda.Stream()):
            late = torch.zeros(6, 8, device="cuda")
            torch.cuda._sleep(50_000_000)
            late += 5
            found = engine.run([cupy.asarray(a.T.copy()).T, wrap(late)])["sum"]
            assert isinstance(found, cupy.ndarray)
            np.testing.assert_array_equal(found.get(), a + 5)
    np.testing.assert_array_equal(engine.run([Other(late), a])["sum"], a + 5)
