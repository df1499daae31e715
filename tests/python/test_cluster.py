"""The Dask example, with real worker processes."""

import os
import signal

import numpy as np
import onnx
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from programs import ROOT


def test_a_killed_worker_loses_no_result(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/cluster")
    from map_dataset import map_dataset

    random = np.random.default_rng(0)
    w = random.standard_normal((512, 512), np.float32) / 20
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]>'
        "g (float[n, 512] x) => (float[n, 512] y) { h = MatMul(x, w) y = Tanh(h) }"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
    onnx.save(model, tmp_path / "model.onnx")
    shards = [tmp_path / f"{rows}.npy" for rows in range(0, 400, 10)]
    for shard in shards:
        np.save(shard, random.standard_normal((int(shard.stem), 512), np.float32))

    cluster = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None)
    with cluster, Client(cluster) as client:
        first_workers = set(client.run(os.getpid).values())
        results = {}
        for shard, result in map_dataset(client, tmp_path / "model.onnx", shards, batch=32):
            if not results:
                # It holds results that were not fetched yet, or has tasks still to run.
                address = max(client.has_what().items(), key=lambda held: len(held[1]))[0]
                os.kill(client.run(os.getpid)[address], signal.SIGKILL)
            results[shard] = result
        client.wait_for_workers(2)
        workers = first_workers | set(client.run(os.getpid).values())
        compiles = [pid for _, pid in client.get_events("compiled")]

    assert len(workers) == 3
    assert first_workers <= set(compiles) and len(compiles) == len(set(compiles))
    assert results.keys() == set(shards)
    for shard, result in results.items():
        assert_allclose(result, np.tanh(np.load(shard) @ w), atol=1e-5)
