"""The real PyTorch's tensors, streams and graphs."""

import pytest

import kernelabi as ka


def test_a_tensor_is_verified_on_every_launch(torch, module):
    x = torch.zeros(4, device="cuda")
    for _ in range(10):
        module["add"][1, 4](x, 1)
    assert x.tolist() == [10] * 4
    for wrong in (x.double(), x[::2], x.clone().requires_grad_()):
        with pytest.raises(ka.AbiError, match="`x`"):
            module["add"][1, 2](wrong, 1)


@pytest.mark.parametrize(
    ("name", "element"),
    [("bfloat16", ka.bf16), ("float16", ka.f16), ("int64", ka.i64), ("uint8", ka.u8)],
)
def test_a_python_kernel_takes_each_type_with_its_strides(torch, name, element):
    @ka.kernel
    def double(m: ka.MutSlice2D[element]) -> None:
        m[ka.block_idx.x, ka.thread_idx.x] *= 2

    m = torch.arange(6, device="cuda").to(getattr(torch, name)).reshape(2, 3)
    double[2, 2](m.T[1:])
    assert m.tolist() == [[0, 2, 4], [3, 8, 10]]


@pytest.mark.parametrize("pinned", [False, True])
def test_a_tensor_on_the_host_is_copied_in_and_out(torch, module, pinned):
    x = torch.zeros(4, pin_memory=pinned)
    module["add_late"][1, 4](x, 1)
    assert x.tolist() == [1] * 4


@pytest.mark.parametrize("make_stream", [lambda: None, ka.Stream], ids=["default", "own"])
def test_a_launch_waits_for_the_current_stream(torch, module, make_stream):
    ours = make_stream()
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.ones(4, device="cuda") * 2
        module["add_late"][1, 4, torch.cuda.current_stream()](x, 1)
        x *= 2
        module["add"][1, 4, ours](x, 1)
    ka.synchronize()
    assert x.tolist() == [7] * 4


def test_a_dropped_tensor_is_not_reused_under_a_launch(torch, module):
    module["add_late"][1, 4, torch.cuda.Stream()](torch.zeros(4, device="cuda"), 1)
    others = [torch.zeros(4, device="cuda") for _ in range(8)]
    ka.synchronize()
    assert not any(other.any() for other in others)


def test_torch_shares_our_array_after_what_was_queued(torch, module):
    x = ka.zeros(4, ka.f32)
    with torch.cuda.stream(torch.cuda.Stream()):
        module["add_late"][1, 4, ka.Stream()](x, 1)
        shared = torch.from_dlpack(x)
        assert (shared.data_ptr(), shared.tolist()) == (x.ptr, [1] * 4)


def test_torch_captures_our_launches(torch, module):
    x, graph = torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(3):
            module["add"][1, 4, torch.cuda.current_stream()](x, 1)
            x *= 2
    assert x.tolist() == [0] * 4
    graph.replay()
    assert x.tolist() == [14] * 4


def test_we_capture_launches_on_tensors(torch, module):
    x, stream = torch.zeros(4, device="cuda"), ka.Stream()
    with stream.capture() as graph:
        for _ in range(5):
            module["add"][1, 4, stream](x, 1)
    graph.launch(stream)
    graph.launch()
    assert x.tolist() == [10] * 4
