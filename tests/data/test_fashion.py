import hashlib

import pytest
import torch

from helpers.data import fashion, load_fashion_mnist, load_moby_dick, load_reviews


def idx(*shape):
    sizes = b"".join(size.to_bytes(4, "big") for size in shape)
    return bytes([0, 0, 8, len(shape)]) + sizes + bytes(torch.Size(shape).numel())


TINY = dict(zip(fashion.FILES, [idx(3, 28, 28), idx(3), idx(2, 28, 28), idx(2)], strict=True))


@pytest.fixture
def download(tmp_path, monkeypatch):
    """A machine with no copy of the data, whose download delivers the files that a test gives it."""
    monkeypatch.delenv("COURSE_DATA", raising=False)
    monkeypatch.setattr(fashion, "DEBIAN", tmp_path / "none")
    monkeypatch.setattr(fashion, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(
        fashion, "FILES", {name: hashlib.sha256(data).hexdigest() for name, data in TINY.items()}
    )

    def deliver(files):
        def fetch(root):
            (raw := root / "FashionMNIST" / "raw").mkdir(parents=True)
            for name, content in files.items():
                (raw / name).write_bytes(content)
            if len(files) < 4:
                raise RuntimeError("the connection dropped")

        monkeypatch.setattr(fashion, "_fetch", fetch)
        fashion._download.cache_clear()

    yield deliver
    fashion._download.cache_clear()


@pytest.mark.parametrize(
    "files", [{}, dict(list(TINY.items())[:2]), {name: data[:-1] for name, data in TINY.items()}]
)
def test_a_bad_download_is_not_cached_and_the_sample_is_announced(download, files, tmp_path, capsys):
    download(files)
    assert not load_fashion_mnist().is_full and not (tmp_path / "cache").exists()
    assert "only the bundled sample" in capsys.readouterr().out


def test_a_good_download_is_cached(download):
    download(TINY)
    assert load_fashion_mnist().is_full
    download({})
    assert load_fashion_mnist().train_images.shape == (3, 28, 28)


def test_the_fallback_can_be_forbidden(download, monkeypatch):
    download({})
    monkeypatch.setenv("COURSE_DATA", "full")
    with pytest.raises(FileNotFoundError, match="dataset-fashion-mnist"):
        load_fashion_mnist()


def test_the_bundled_sets_are_whole_and_balanced():
    sample, (texts, labels) = load_fashion_mnist(sample=True), load_reviews()
    assert sample.train_labels.bincount().tolist() == [500] * 10
    assert sample.test_labels.bincount().tolist() == [100] * 10
    assert labels.bincount().tolist() == [5331, 5331] and all(texts)
    novel = load_moby_dick()
    assert "Call me Ishmael." in novel[:50] and novel.endswith("another\norphan.\n")
