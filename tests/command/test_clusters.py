"""`--scheduler`, with a real scheduler and worker processes on loopback."""

import contextlib
import os
import resource
import signal
import socket
import subprocess
from pathlib import Path

import distributed
import numpy as np
import pytest
import tifffile

import tiletool
from tests.command.running import TILETOOL, contents, files_in, lines, messages, noise, reduce, resample, run, save
from tests.command.stalling import STREAMING, Stall, started, unfinished_in, wait_until

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
FLOATS = np.random.default_rng(0).normal(size=(12, 250, 170)).astype(np.float32)


class Cluster:
    """Its processes work in a folder of their own, so a relative path means something else to them."""

    def __init__(self, folder, stack):
        self._folder, self._stack, self.workers = folder, stack, []
        self._start(os.environ, "scheduler", "--port", "0")
        self.client = stack.enter_context(distributed.Client(scheduler_file=folder / "address", set_as_default=False))
        self.option = ["--scheduler", self.client.scheduler.address]

    def have_workers(self, count, environment=os.environ):
        """Workers with this environment, and no others."""
        for process, own in self.workers:
            if own != environment:
                process.kill()
                process.wait()
        self.workers = [entry for entry in self.workers if entry[0].poll() is None]
        wait_until(lambda: len(self.client.nthreads()) == len(self.workers))
        options = ["--nthreads", "1", "--no-nanny", "--memory-limit", "0", "--local-directory", self._folder]
        while len(self.workers) < count:
            self.workers.append((self._start(environment, "worker", *options), environment))
        self.client.wait_for_workers(count, timeout=200)

    @contextlib.contextmanager
    def all_working(self):
        """Every worker runs something inside."""

        def counts():
            return self.client.run(lambda dask_worker: dask_worker.state.executed_count)

        before = counts()
        yield
        assert [count > before[worker] for worker, count in counts().items()] == [True, True]

    def _start(self, environment, *arguments):
        command = [Path(TILETOOL).with_name("dask"), *arguments, *LOOPBACK, "--scheduler-file", "address"]
        quiet = {"DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False", "OPENBLAS_NUM_THREADS": "1"}
        process = subprocess.Popen(command, cwd=self._folder, env={**environment, **quiet}, stderr=subprocess.DEVNULL)
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("cluster"), stack)


@pytest.fixture
def cluster(scheduler):
    scheduler.have_workers(2)
    return scheduler


def same_here_and_there(cluster, folder, arguments, status=0):
    """Run locally and on the cluster, each in its own folder beside `in`."""
    results = []
    for name, options in (("here", []), ("there", cluster.option)):
        (folder / name).mkdir()
        with cluster.all_working() if options else contextlib.nullcontext():
            process = run(*arguments.split(), *options, cwd=folder / name, status=status)
        results.append((process.stdout, contents(folder / name), messages(process, "warning")))
    assert results[0] == results[1]
    assert process.stdout or results[0][1]
    return process


def test_files_are_spread_over_the_workers_and_a_bad_one_fails_alone(cluster, tmp_path):
    for index in range(70):
        save(tmp_path / f"in/{index % 3}/{index}.{('png', 'jpg', 'npy')[index % 3]}", noise(20 + index, 30, 3))
    (tmp_path / "in/bad.png").write_text("not a picture")
    process = same_here_and_there(cluster, tmp_path, "resample ../in -o out --size 16", status=1)
    assert process.stderr.startswith("error: ../in/bad.png: the content is not")
    resumed = run("resample", "../in", "-o", "out", "--size", 16, "--resume", cwd=tmp_path / "there", status=1)
    assert "0 files written, 70 already done, 1 failed" in resumed.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        "resample ../in/c.npy -o out.npy --shape 5,90,200 --dtype int8",
        "resample ../in/fortran.npy -o out.tif --size 99 --fit pad",
        "reduce ../in/c.npy --op std,argmax",
        "reduce ../in/c.npy --op median,p1 --axis y -o out.npz",
        "reduce ../in/c.npy --op p1,histogram",
        "reduce ../in/fortran.npy --op mean --axis y -o out.npy",
    ],
)
def test_one_huge_array_is_divided_and_gives_the_same_bytes(cluster, tmp_path, arguments):
    save(tmp_path / "in/c.npy", FLOATS * 200)
    save(tmp_path / "in/fortran.npy", np.asfortranarray(FLOATS).astype(">f4"))
    process = same_here_and_there(cluster, tmp_path, f"{arguments} --memory 1M")
    assert ("saturated" in process.stderr) == ("int8" in arguments)


@pytest.mark.parametrize(
    "arguments",
    [
        "resample ../in/tiled.tif -o out --size 99,60 --format npy,tif",
        "reduce ../in/tiled.tif --select z=::2 --op sum,max --axis y -o out.npz",
        "resample ../in/planes --stack z --size 99 -o out.tif",
        "reduce ../in/planes --stack z --op std --axis z -o out.npy",
        "decode ../in/named.npz -o out.safetensors --dtype float16",
    ],
)
def test_any_huge_input_that_is_read_in_boxes_is_divided(cluster, tmp_path, arguments):
    for number, plane in enumerate(FLOATS):
        save(tmp_path / f"in/planes/{number}.npy", plane)
    tifffile.imwrite(tmp_path / "in/tiled.tif", FLOATS, tile=(64, 64), compression="zlib", metadata={"axes": "ZYX"})
    np.savez(tmp_path / "in/named.npz", first=FLOATS, second=FLOATS[0])
    same_here_and_there(cluster, tmp_path, f"{arguments} --memory 1M")


def test_a_stacks_report_and_warnings_have_the_paths_as_they_were_given(cluster, tmp_path):
    for name, value in (("a", 1), ("b", 200)):
        save(tmp_path / f"in/{name}.npy", np.full((4, 4), value, np.uint8))
    options = ["--stack=n", "--dtype=int8", "--report=-", *cluster.option]
    process = run("resample", "in", "-o", "out.npy", *options, cwd=tmp_path)
    assert [(line["input"], len(line["warnings"])) for line in lines(process)] == [("in/a.npy", 0), ("in/b.npy", 1)]
    assert "warning: in/b.npy: " in process.stderr


def test_across_merges_whole_files_and_the_parts_of_a_huge_one(cluster, tmp_path):
    arrays = [FLOATS[:1, : 9 + index] + index for index in range(8)]
    arrays.insert(3, FLOATS)
    for index, array in enumerate(arrays):
        save(tmp_path / f"in/{index}.npy", array)
    process = same_here_and_there(cluster, tmp_path, "reduce ../in --op std --axis z,y --across --memory 1M")
    together = np.concatenate([array.reshape(-1, 170) for array in arrays])
    assert lines(process)[0]["std"] == pytest.approx(together.std(0, np.float64), rel=1e-6)


def test_a_signal_reaches_the_workers(cluster, tmp_path):
    stall, out = Stall(tmp_path / "in/a.npy"), tmp_path / "out"
    with started("reduce", tmp_path / "in", *STREAMING, "-o", out, *cluster.option) as process, stall.reached(out):
        process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read()) == (130, b"")
        assert files_in(out) == []


def test_a_worker_that_is_killed_midway_changes_nothing(cluster, tmp_path):
    stall, out = Stall(tmp_path / "in/3b.npy"), tmp_path / "out"
    for index in range(8):
        save(tmp_path / f"in/{index}.npy", noise(9 + index, 100, dtype=np.uint16))
    command = ["reduce", tmp_path / "in", *STREAMING, "-o"]
    with started(*command, out, *cluster.option) as process:
        with stall.reached(out):
            wait_until(lambda: any(stall.is_open_in(worker) for worker, _ in cluster.workers))
            [victim] = [worker for worker, _ in cluster.workers if stall.is_open_in(worker)]
            stall.release()
            victim.kill()
            victim.wait()
        assert process.wait() == 0
    run(*command, tmp_path / "local")
    assert unfinished_in(out) == []
    assert files_in(out) == files_in(tmp_path / "in")
    assert contents(out) == contents(tmp_path / "local")


def test_a_worker_with_a_gpu_uses_it_for_a_divided_file_and_not_for_pictures(scheduler, tmp_path, cuda_environment):
    scheduler.have_workers(1, cuda_environment)
    arrays = {"divided.npy": noise(30, 700), "whole.npy": noise(5, 700)}
    for name, array in arrays.items():
        save(tmp_path / "in" / name, array)
    options = f"--op sum --axis x --memory 16K -o out --report - {' '.join(scheduler.option)}"
    assert [line["device"] for line in lines(reduce("in", options, cwd=tmp_path))] == ["cuda", "cpu"]
    assert all(np.array_equal(np.load(tmp_path / "out" / name), array.sum(1)) for name, array in arrays.items())
    for name in ("a.png", "b.tif"):
        save(tmp_path / "pictures" / name, np.zeros((40, 50, 3), np.uint8))
    process = resample("pictures", "small", f"--size 9 --report - {' '.join(scheduler.option)}", cwd=tmp_path)
    assert [line["device"] for line in lines(process)] == ["cpu", "cpu"]


def test_an_unreachable_scheduler_is_one_clear_error(tmp_path):
    source = save(tmp_path / "in.npy", noise(4, 4))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # so that nothing else can listen there
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        process = reduce(source, f"--op sum -o out --report r.jsonl --scheduler {address}", status=2, cwd=tmp_path)
    assert process.stderr.startswith(f"error: cannot reach a Dask scheduler at {address}: ")
    assert process.stderr.count("\n") == 1
    assert files_in(tmp_path) == ["in.npy"]


@pytest.mark.parametrize(
    "work",
    [
        "resample ../in/a.npy --size 201 --fit pad --background 7 --pyramid 2 --tile z=5,y=32,x=48",
        "resample ../in --stack t --pyramid 1",
        "reduce ../in/a.npy --op sum --axis x",
        "decode ../in/a.npy --dtype float16 --tile 64",
    ],
)
def test_workers_write_the_same_store(cluster, tmp_path, work):
    for name in "ab":
        save(tmp_path / f"in/{name}.npy", FLOATS[1:])
    same_here_and_there(cluster, tmp_path, f"{work} -o a.zarr --memory 1M")


@pytest.mark.parametrize("work", ["resample --pyramid 1", "reduce --op max --axis n"])
def test_a_stores_samples_do_not_pass_through_the_client(cluster, tmp_path, work):
    """It may write no file as large as a chunk, and a worker is seen to send it next to nothing."""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    def sent():
        return sum(cluster.client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())

    samples, axes = (np.stack([FLOATS, FLOATS]), "nzyx") if "reduce" in work else (FLOATS, "zyx")
    source, before = save(tmp_path / "a.npy", samples), sent()
    options = ["--axes", axes, "--tile", "z=4,y=128,x=128", "--memory", "1M", *cluster.option]
    with cluster.all_working():
        run(*work.split(), source, "-o", tmp_path / "a.zarr", *options, preexec_fn=limit)
    assert 0 < sent() - before < FLOATS.nbytes // 20
    np.testing.assert_array_equal(tiletool.open(tmp_path / "a.zarr"), FLOATS)
