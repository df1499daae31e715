"""Maps an ONNX model over a folder of .npy shards, on Dask's distributed scheduler.

    python map_dataset.py MODEL.onnx SHARDS RESULTS [--scheduler ADDRESS]

The model has one input and one output, whose first axes count independent rows.
"""

import argparse
import asyncio
import os
from collections.abc import Iterator
from pathlib import Path

import isoform
import numpy as np
from distributed import Client, Worker, WorkerPlugin, as_completed, get_worker


class Model(WorkerPlugin):
    """Dask sends a plugin once to each worker, also to one that joins or restarts later.

    It carries the model and not a kernel, so that each worker compiles for its own CPU.
    """

    name = "isoform-model"

    def __init__(self, onnx: bytes, batch_shape: tuple[int, ...]) -> None:
        self.onnx, self.batch_shape = onnx, batch_shape

    async def setup(self, worker: Worker) -> None:
        # On another thread, so that the worker's heart goes on beating.
        self.kernel = await asyncio.to_thread(self.compile)
        del self.onnx
        worker.log_event("compiled", os.getpid())

    def compile(self) -> isoform.Kernel:
        (argument,) = isoform.compile(self.onnx).arguments
        # Dask runs a task on each core already.
        return isoform.compile(self.onnx, shapes={argument.name: self.batch_shape}, threads=1)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Zeros fill the last batch, so that one kernel serves every shard."""
        size = self.batch_shape[0]
        filled = np.zeros((max(-(-len(rows) // size), 1) * size, *rows.shape[1:]), rows.dtype)
        filled[: len(rows)] = rows
        batches = filled.reshape(-1, *self.batch_shape)
        return np.concatenate([self.kernel(batch) for batch in batches])[: len(rows)]


def predict(shard: Path) -> np.ndarray:
    """A task holds only a path, so Dask can run it again if its worker dies."""
    return get_worker().plugins[Model.name](np.load(shard))


def map_dataset(
    client: Client, model: Path, shards: list[Path], batch: int
) -> Iterator[tuple[Path, np.ndarray]]:
    """Each shard with its results, in the order in which they are done."""
    row_shape = np.load(shards[0], mmap_mode="r").shape[1:]
    client.register_plugin(Model(model.read_bytes(), (batch, *row_shape)))
    tasks = dict(zip(client.map(predict, shards, pure=False), shards, strict=True))
    for task in as_completed(list(tasks)):
        yield tasks.pop(task), task.result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("shards", type=Path, help="a folder that every worker can read")
    parser.add_argument("results", type=Path, help="a new folder")
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--scheduler", help="its address; by default, processes on this machine")
    options = parser.parse_args()
    shards = sorted(options.shards.resolve().glob("*.npy"))
    if not shards:
        parser.error(f"{options.shards} holds no .npy file")
    if options.results.exists():
        parser.error(f"{options.results} exists already")
    options.results.mkdir(parents=True)
    local = {} if options.scheduler else {"dashboard_address": None}
    with Client(options.scheduler, **local) as client:
        for shard, result in map_dataset(client, options.model, shards, options.batch):
            np.save(options.results / shard.name, result)
    print(f"wrote {len(shards)} files to {options.results}")


if __name__ == "__main__":
    main()
