import pytest
import torch


@pytest.fixture(autouse=True)
def fresh(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ISOFORM_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("ISOFORM_CALIBRATION", str(tmp_path_factory.getbasetemp() / "none.json"))
    torch.compiler.reset()
    torch.set_num_threads(1)
    torch.manual_seed(0)
