"""A library that opens files from C changes no old file, also where no supervisor stands behind it."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

from helpers.diagnostics.files.libraries import LIBRARIES

TABLE = "import pyarrow; table = pyarrow.table({'loss': [1.0]})\n"
WRITES = {
    "cv2": {
        "a.png": "from cv2 import imread, imwrite; imwrite(path, numpy.ones((2, 2), 'uint8'))\n"
        "assert imread(path).shape == (2, 2, 3)",
        "a.avi": "import cv2; video = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*'MJPG'), 1, (8, 8))\n"
        "video.write(numpy.ones((8, 8, 3), 'uint8')); video.release()",
    },
    "h5py": {
        "a.h5": "import h5py\nwith h5py.File(path, 'w') as file: file['a'] = 1\n"
        "with h5py.File(name=path, mode='a') as file: file['b'] = 2\n"
        "with h5py.File(path) as file: assert list(file) == ['a', 'b']",
    },
    "joblib": {
        "a.txt": "from joblib import *; write = delayed(pathlib.Path(path).write_text)\n"
        "Parallel(2)([write('new')])"
    },
    "multiprocessing": {
        "a.txt": "from multiprocessing import get_context\n"
        "with get_context('spawn').Pool(1) as pool: pool.apply(pathlib.Path(path).write_text, ['new'])"
    },
    "polars": {
        f"a.{kind}": f"import polars; polars.DataFrame({{'loss': [1.0]}}).write_{kind}(path)"
        for kind in ("csv", "ipc", "json", "ndjson", "parquet")
    }
    | {
        "b.csv": "import polars; polars.LazyFrame({'a': [1]}).sink_csv(path); assert "
        "polars.read_csv(path).item() == 1"
    },
    "pyarrow": {
        "a.csv": TABLE + "import pyarrow.csv; pyarrow.csv.write_csv(table, path)",
        "a.arrow": TABLE + "pyarrow.ipc.new_file(path, table.schema).close()",
        "b.parquet": "import pandas; pandas.DataFrame({'a': [1]}).to_parquet(path); "
        "pandas.read_parquet(path)",
        "a.feather": TABLE + "from pyarrow import feather; feather.write_feather(table, path)",
        "a.parquet": TABLE + "import pyarrow.parquet as pq; pq.write_table(table, path)",
    },
    "safetensors": {
        "a.safetensors": "from safetensors.numpy import *; save_file({'a': numpy.ones(1)}, path)"
    },
    "soundfile": {"a.wav": "import soundfile; soundfile.write(path, numpy.zeros(8), 8000)"},
    "sqlite3": {
        "a.db": "import os, sqlite3; os.remove(path)\n"
        "sqlite3.connect(f'file:{path}?mode=rwc', uri=True).execute('create table runs (loss)')"
    },
    "tables": {"b.h5": "import tables; tables.open_file(path, mode='w').close()"},
    "tokenizers": {"a.json": "from tokenizers import *; Tokenizer(models.BPE()).save(path)"},
}
IN_REQUIREMENTS = {"h5py", "safetensors", "tokenizers"}
"""The others are tested where they happen to be installed."""
PROGRAM = """
import pathlib, sys, numpy
from helpers.diagnostics.files.protection import Protection
path = sys.argv[1]
with Protection(pathlib.Path('scratch')).installed():
    exec(sys.argv[2])
"""


def run(folder, name, source):
    (folder / name).write_text("good")
    command = [sys.executable, "-c", PROGRAM, name, source]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("library", "name"),
    [(lib, name) for lib in WRITES if lib in IN_REQUIREMENTS or find_spec(lib) for name in WRITES[lib]],
)
def test_the_write_of_a_library_that_is_imported_later_goes_to_the_scratch_folder(tmp_path, library, name):
    run(tmp_path, name, WRITES[library][name])
    (copy,) = (tmp_path / "scratch").rglob(name)
    assert (tmp_path / name).read_bytes() == b"good"
    assert copy.read_bytes() not in (b"", b"good")


def test_a_module_of_the_learners_may_have_a_librarys_name(tmp_path):
    assert "tables" in LIBRARIES
    (tmp_path / "tables.py").write_text("LEGS = 4")
    run(tmp_path, "a.txt", "import tables; assert tables.LEGS == 4")


def test_a_library_that_fills_an_old_folder_fills_one_in_the_scratch_folder(tmp_path):
    """The stand-in writes from C, as PyArrow does."""
    (tmp_path / "data").mkdir()
    (tmp_path / "pyarrow").mkdir()
    (tmp_path / "pyarrow" / "__init__.py").touch()
    (tmp_path / "pyarrow" / "dataset.py").write_text(
        "import h5py, os\n"
        "def write_dataset(data, base_dir):\n"
        "    os.makedirs(base_dir, exist_ok=True)\n"
        "    h5py.h5f.create(os.fsencode(f'{base_dir}/part-0')).close()\n"
    )
    run(tmp_path, "data/part-0", "from pyarrow.dataset import write_dataset; write_dataset(None, 'data')")
    assert (tmp_path / "data" / "part-0").read_bytes() == b"good"
    assert len(list((tmp_path / "scratch").rglob("part-0"))) == 1
