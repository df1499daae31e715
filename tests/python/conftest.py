import os
import subprocess
from pathlib import Path

import accuracy
import isoform
import numpy as np
import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the tests' kernels out of the user's cache, and the user's out of the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("ISOFORM_CACHE_DIR", raising=False)
        patch.delenv("ISOFORM_CACHE_MB", raising=False)
        patch.setenv("ISOFORM_CALIBRATION", str(tmp_path_factory.mktemp("config") / "none.json"))
        yield


@pytest.fixture(scope="session", autouse=True)
def interpreted_texts():
    """The MLIR that the tests so far have interpreted: a sample of every op."""
    texts, interpret = {}, isoform.interpret

    def recording(source, /, *arguments, **named):
        results = interpret(source, *arguments, **named)
        if isinstance(source, str) and "func.func" in source:
            texts[source] = None
        return results

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(isoform, "interpret", recording)
        yield texts


@pytest.fixture(scope="session")
def cli():
    """Runs the command that was built with the package, and expects `status` unless it is None."""
    built = Path(isoform.__file__).parents[2] / "bin/isoform"
    command = os.fspath(built) if built.exists() else "isoform"

    def run(*arguments, status=0, limit=None, timeout=120, **options):
        limited = ["prlimit", f"--{limit}"] if limit else []
        done = subprocess.run(
            [*limited, command, *map(str, arguments)],
            capture_output=True,
            text=True,
            timeout=timeout,
            **options,
        )
        assert status is None or done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture(autouse=True)
def same_numbers_in_any_order():
    accuracy.rng.bit_generator.state = np.random.default_rng(0).bit_generator.state
