"""Installed outside the checkout, the package is complete, is found by napari, and runs."""

import ast
import os
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

FIND_PLUGIN_SCRIPT = """
import importlib.util, npe2
manifest = npe2.PluginManifest.from_distribution("napari-graphseg")
print(manifest._source_file)
for command in manifest.contributions.commands:
    print(importlib.util.find_spec(command.python_name.split(":")[0]).origin)
"""
SEGMENT_SCRIPT = """
import importlib, pkgutil, numba, numpy as np, napari_graphseg as gs
for name in ("solvers", "graph", "methods", "automatic", "restoration"):
    package = importlib.import_module(f"napari_graphseg.{name}")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
image = np.zeros((8, 8))
image[:, 3:] = 1
seeds = np.zeros((8, 8), int)
seeds[0, [0, 7]] = 1, 2
with numba.core.event.install_recorder("numba:compile") as compiles:
    assert np.array_equal(gs.segment(image, seeds, "forest-prim").labels, image + 1)
print(gs.__file__, "compiled" if compiles.buffer else "cached")
"""


def run_process(*command, cwd, **env):
    return subprocess.check_output(command, cwd=cwd, env=os.environ | env, text=True)


@pytest.fixture
def source(tmp_path, pytestconfig):
    root = pytestconfig.rootpath
    copy = tmp_path / "source"
    shutil.copytree(root / "src", copy / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "napari.yaml", "README.md", "LICENSE"):
        shutil.copy(root / name, copy)
    return copy


def build_wheel(source):
    run_process(sys.executable, "-m", "hatchling", "build", "-t", "wheel", cwd=source)
    return str(next(source.glob("dist/*.whl")))


def create_git_url(source):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    run_process("git", "init", "-q", cwd=source)
    run_process("git", "add", ".", cwd=source)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run_process("git", *author, "-c", "commit.gpgsign=false", "commit", "-qm", "Test", cwd=source)
    return f"git+{source.as_uri()}"


def install_package(requirement, site):
    pip = [sys.executable, "-m", "pip", "install", "-q", "--target", site]
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile"]
    run_process(*pip, *offline, requirement, cwd=site.parent)
    return site


@pytest.mark.parametrize("requirement", [build_wheel, create_git_url])
def test_installed_plugin_is_discovered(tmp_path, source, requirement):
    site = str(install_package(requirement(source), tmp_path / "site"))
    paths = run_process(
        sys.executable, "-c", FIND_PLUGIN_SCRIPT, cwd=tmp_path, PYTHONPATH=site
    ).splitlines()
    assert len(paths) > 1
    assert all(path.startswith(site) for path in paths), paths
    for name in ("py.typed", "__init__.pyi"):
        assert (tmp_path / "site/napari_graphseg" / name).is_file()


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_read_only_install_caches_kernels_in_a_safe_directory(tmp_path, source, monkeypatch):
    site = install_package(build_wheel(source), tmp_path / "site")
    for path in (site, *site.rglob("*")):
        path.chmod(0o555)
    home = tmp_path / "home"
    temporary = tmp_path / "temporary"
    home.mkdir()
    temporary.mkdir()
    for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    # Without this capability, root is subject to file permissions.
    command_prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []

    def run_segmentation(home):
        environment = {"PYTHONPATH": site, "HOME": home, "TMPDIR": temporary}
        path, cache_state = run_process(
            *command_prefix, sys.executable, "-c", SEGMENT_SCRIPT, cwd=site, **environment
        ).rsplit(None, 1)
        assert path.startswith(str(site))
        return cache_state

    assert [run_segmentation(home), run_segmentation(home)] == ["compiled", "cached"]
    assert any(home.rglob("*.nbc")) and not any(temporary.rglob("*.nbc"))
    assert [run_segmentation(site / "none"), run_segmentation(site / "none")] == [
        "compiled",
        "cached",
    ]
    next(temporary.glob("graphseg-kernels-*")).chmod(0o777)
    assert run_segmentation(site / "none") == "compiled"
    assert not any(site.rglob("__pycache__"))


def test_declared_dependencies_equal_imported_ones(pytestconfig):
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    required, optional = (
        {canonicalize_name(Requirement(line).name) for line in lines}
        for lines in (project["dependencies"], extras["sam"] + extras["instruments"])
    )
    modules = set()
    for path in pytestconfig.rootpath.glob("src/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module.partition(".")[0])
    modules -= {*sys.stdlib_module_names, "napari_graphseg"}
    distributions = packages_distributions()
    imported = {canonicalize_name(distributions.get(module, [module])[0]) for module in modules}
    assert imported - optional == required
