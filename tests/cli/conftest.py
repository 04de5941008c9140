import numpy as np
import pytest
import tifffile
from synthetic_images import SyntheticImage

from napari_graphseg.cli import main


class CommandRunner:
    """Runs ``graphseg`` in this process, and asserts its exit status."""

    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, command_line, expected_status=0):
        """Return the captured output, with the attributes `out` and `err`."""
        status = main(command_line.split())
        captured = self._capsys.readouterr()
        assert status == expected_status, captured.err
        return captured

    def get_error_line(self, command_line, expected_status=1):
        """Run a command that must fail with exactly one line on standard error."""
        (line,) = self(command_line, expected_status).err.splitlines()
        return line


@pytest.fixture
def graphseg(tmp_path, monkeypatch, capsys):
    """A `CommandRunner` whose working directory is empty."""
    monkeypatch.chdir(tmp_path)
    return CommandRunner(capsys)


@pytest.fixture
def disk(graphseg):
    """A noisy 8-bit disk of shape (48, 64) and its seeds, saved as disk.tif and seeds.tif."""
    rows, columns = np.indices((48, 64))
    truth = np.where(np.hypot(rows - 24, columns - 30) < 14, 2, 1).astype(np.uint8)
    image = np.random.default_rng(0).normal(80 * truth, 8).astype(np.uint8)
    seeds = np.zeros_like(truth)
    seeds[2, 2:60] = 1
    seeds[24, 25:35] = 2
    tifffile.imwrite("disk.tif", image)
    tifffile.imwrite("seeds.tif", seeds)
    return SyntheticImage(image, seeds, truth)
