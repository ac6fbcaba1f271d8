"""Building, storing and running engines, on an emulated GPU with stand-ins for TensorRT's builder and engine."""

import contextlib
import gc
import io
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from point_perception import PerceptionError, Pipeline
from point_perception.backends.tensorrt import backend, cache
from point_perception.backends.tensorrt.toolchain import find_toolchain
from point_perception.cli.app import main
from point_perception.engines.scans import simulated_scans
from point_perception.models.catalogue import ModelSource, find_model
from point_perception.ops.cuda import build, launchers, library


def command(*arguments):
    """The command line, in this process."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err), pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return SimpleNamespace(returncode=stop.value.code, stdout=out.getvalue(), stderr=err.getvalue())


@pytest.fixture
def builds(tensorrt, monkeypatch):
    """The builds that the backend starts. To save time they run in this process, and compare on two scans."""
    started = []

    def run(arguments, **_):
        started.append(arguments)
        return command(*arguments[3:], "--scans=2")

    monkeypatch.setattr(backend, "subprocess", SimpleNamespace(run=run, DEVNULL=None))
    return started


@pytest.fixture
def labeller(tiny):
    """Starts a pipeline with the tiny segmenter alone."""
    return lambda **more: Pipeline(**{"detector": None, "segmenter": tiny["segmenter"], "backend": "tensorrt"} | more)


@pytest.fixture
def options(tiny):
    return "--detector=none", f"--segmenter={tiny['segmenter']}"


@pytest.mark.slow
def test_a_first_start_builds_in_another_process_and_never_imports_torch(tensorrt, tiny):
    script = f"""if True:
        import sys, point_perception as pp
        pipeline = pp.Pipeline(detector=None, segmenter={tiny["segmenter"]!r})
        pipeline.warm_up()
        print(pipeline.backend.name, pipeline.backend.runner.replays_graphs, "torch" in sys.modules)"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "tensorrt True False\n", done.stderr
    assert done.returncode == 0
    assert len(list(cache.engine_folder().glob("tiny-segmenter-*.engine"))) == 1


def test_replay_on_other_clouds_and_in_another_thread(builds, tiny):
    from pycuda import driver

    pipeline, cpu = Pipeline(**tiny, backend="tensorrt", precision="fp32"), Pipeline(**tiny, backend="cpu")
    scans = simulated_scans(3)
    with ThreadPoolExecutor(1) as worker:
        for scan in [*scans, scans[0]]:
            inputs = cpu.network_inputs(scan.points)
            found, expected = worker.submit(pipeline.backend.infer, inputs).result(), cpu.backend.infer(inputs)
            assert pipeline.backend.runner.replays_graphs
            np.testing.assert_allclose(found["detector"].boxes, expected["detector"].boxes, rtol=1e-3, atol=1e-3)
            np.testing.assert_allclose(found["segmenter"].logits, expected["segmenter"].logits, rtol=1e-3, atol=1e-3)
        assert worker.submit(driver.contexts).result() == []
    assert list(pipeline.backend.infer({"segmenter": inputs["segmenter"]})) == ["segmenter"]
    with pytest.raises(ValueError, match="this engine takes"):
        pipeline.backend.infer({"detector": inputs["detector"][:1]})
    del pipeline
    gc.collect()
    assert driver.contexts() == []


def test_when_capture_fails_it_runs_plainly_with_one_notice(builds, labeller, monkeypatch, caplog):
    replayed, scans = labeller(), simulated_scans(3)
    expected = [replayed(*scan).labels for scan in scans]
    monkeypatch.setenv("EMULATED_FAULT", "no capture")
    plain = labeller()
    np.testing.assert_equal([plain(*scan).labels for scan in scans], expected)
    assert not plain.backend.runner.replays_graphs
    assert caplog.text.count("CUDA graph capture failed") == 1


def test_a_launchers_error_is_raised_from_enqueue(tensorrt):
    from point_perception.backends.tensorrt.logger import LOGGER
    from point_perception.backends.tensorrt.plugins import Plugin

    too_few = [SimpleNamespace(dims=(1, 2, 3), type=tensorrt.float32)] * 2
    with pytest.raises(library.CudaError, match="pp_three_nearest"):
        Plugin(launchers.ThreeNearest()).enqueue(too_few, too_few, [0, 0], [0, 0], 0, 1)
    with pytest.raises(library.CudaError, match="could not run an engine: pp_three_nearest"):
        LOGGER.require(False, "run an engine")


def test_a_tensorrt_that_does_not_suit_the_driver_is_one_line(tensorrt, options, monkeypatch):
    monkeypatch.setenv("EMULATED_FAULT", "no builder")
    done = command("build-engines", *options, "--scans=1", "--precision=fp32")
    assert re.fullmatch(r"error: .*could not start \(install tensorrt-cu12 .* error: 35.*\n", done.stderr)


def another_recorded_version(engine):
    record = engine.with_suffix(".json")
    record.write_text(re.sub(r'"tensorrt": ".*"', '"tensorrt": "10.3.0"', record.read_text()))


def from_another_version_but_well_recorded(engine):
    model = onnx.load_from_string(engine.read_bytes())
    model.doc_string = "10.3.0"
    key = cache.Record.model_validate_json(engine.with_suffix(".json").read_bytes()).key
    cache.store_entry(engine.parent, key, model.SerializeToString(), True, "")


@pytest.mark.slow
def test_a_stale_or_damaged_engine_is_rebuilt_and_a_good_one_is_not(builds, labeller, street):
    expected = labeller()(street.points).labels
    (engine,) = cache.engine_folder().glob("*.engine")
    damages = [
        another_recorded_version,
        from_another_version_but_well_recorded,
        lambda path: os.truncate(path, 0),
        lambda path: os.truncate(path, path.stat().st_size // 2),
        lambda path: path.with_suffix(".json").write_text("{"),
    ]
    for count, damage in enumerate(damages, 2):
        damage(engine)
        np.testing.assert_array_equal(labeller()(street.points).labels, expected)
        assert len(builds) == count
    labeller()
    assert len(builds) == 1 + len(damages)


def test_everything_that_an_engine_depends_on_is_in_its_key(tensorrt, tiny, monkeypatch):
    source, toolchain = find_model(tiny["segmenter"]), find_toolchain()
    network = source.manifest.network.model_copy(update={"norm_eps": 0.5})
    keys = [
        cache.engine_key(source, "fp16", toolchain),
        cache.engine_key(source, "fp32", toolchain),
        cache.engine_key(ModelSource(source.manifest, find_model(tiny["detector"]).weights), "fp16", toolchain),
        cache.engine_key(
            ModelSource(source.manifest.model_copy(update={"network": network}), source.weights), "fp16", toolchain
        ),
        cache.engine_key(source, "fp16", toolchain._replace(tensorrt="11.0.0")),
        cache.engine_key(source, "fp16", toolchain._replace(gpu=toolchain.gpu._replace(name="Orin"))),
    ]
    monkeypatch.setattr(cache, "kernels_digest", lambda: "other")
    assert len({key.stem for key in [*keys, cache.engine_key(source, "fp16", toolchain)]}) == 7


def test_an_interrupted_write_leaves_no_engine(tensorrt, options, monkeypatch):
    def interrupt(_descriptor):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    assert command("build-engines", *options, "--scans=1").returncode == 130
    assert [path.name for path in cache.engine_folder().iterdir()] == [".lock"]


def test_a_precision_that_fails_is_flagged_and_not_used(builds, labeller, monkeypatch, caplog):
    monkeypatch.setenv("EMULATED_FAULT", "wrong fp16")
    assert labeller().backend.precision == "fp32"
    assert re.search(r"tiny-segmenter fp16: REJECTED: [\d.]+% of [\d,]+ labels agree", caplog.text)
    assert ["fp32" in path.name for path in cache.engine_folder().glob("*.engine")] == [True]
    assert labeller().backend.precision == "fp32"
    with pytest.raises(PerceptionError, match=r"no usable engine: .* fp16: REJECTED.*use another precision"):
        labeller(precision="fp16")
    assert len(builds) == 1


def test_with_no_usable_engine_auto_falls_back_and_says_why(builds, labeller, monkeypatch):
    monkeypatch.setenv("EMULATED_FAULT", "no fp16 build,wrong fp32")
    chosen = labeller(backend="auto").backend
    assert chosen.name != "tensorrt"
    assert "not tensorrt: no usable engine: tiny-segmenter fp32: REJECTED" in chosen.reason
    with pytest.raises(PerceptionError, match="could not build an engine: Could not find any implementation"):
        labeller(precision="fp16")


def test_with_the_kernel_library_moved_away(builds, labeller, options, gpu, monkeypatch):
    labeller()
    shutil.move(gpu / "kernels", gpu / "elsewhere")
    library._load_once.cache_clear()
    with monkeypatch.context() as patch:
        patch.setattr(build.shutil, "which", lambda *_, **__: None)
        message = r"the kernel library \S+libpoint_perception-sm90\S+ is missing .* nvcc was not found: .* to build it"
        with pytest.raises(PerceptionError, match=f"^{message}$"):
            labeller()
        assert re.fullmatch(f"error: {message}\n", command("build-engines", *options).stderr)
    assert labeller().backend.name == "tensorrt"
    assert len(builds) == 1


@pytest.mark.parametrize(
    ("module", "value", "message"),
    [
        ("tensorrt", None, "TensorRT does not import .*: install the `tensorrt` extra"),
        ("tensorrt", SimpleNamespace(__version__="8.6.2"), "TensorRT 8.6.2 is too old: install 10.3"),
        ("pycuda.driver", None, "pycuda does not import .*: install the `tensorrt` extra"),
    ],
)
def test_a_missing_package_is_one_line(tensorrt, options, monkeypatch, module, value, message):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, module, value)
        for arguments in (["build-engines"], ["doctor", "--backend=tensorrt"]):
            done = command(*arguments, *options)
            assert done.returncode == 1
            assert re.fullmatch(f"error: {message}.*\n", done.stderr)


def test_build_engines_keeps_what_is_current_and_doctor_reports_it(builds, labeller, options, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MANIFESTS", tmp_path / "checkout")
    assert re.search(r"NO +segmenter engine .*run `point-perception build-engines`", command("doctor", *options).stdout)
    arguments = "build-engines", *options, "--scans=1", "--beside-manifests", "--precision=fp32"
    assert re.fullmatch(r"tiny-segmenter fp32: accepted as \S+checkout\S+: .* must\n", command(*arguments).stdout)
    assert "built earlier" in command(*arguments).stdout
    assert "built earlier" not in command(*arguments, "--overwrite").stdout
    assert labeller(precision="fp32").backend.precision == "fp32"
    assert not builds
    report = command("doctor", *options)
    assert report.returncode == 0
    assert all(re.search(f"^ok +{name}", report.stdout, re.M) for name in ("CPU", "GPU", "kernels", "segmenter engine"))


def test_build_engines_compares_on_the_users_own_clouds(tensorrt, options, street, tmp_path):
    np.save(tmp_path / "scan.npy", street.points[:777])
    done = command("build-engines", *options, "--precision=fp32", tmp_path / "scan.npy")
    assert "of 777 labels agree" in done.stdout
    (tmp_path / "scan.npy").write_bytes(b"junk")
    assert re.fullmatch(r"error: .*scan\.npy.*\n", command("build-engines", *options, tmp_path / "scan.npy").stderr)


def test_onnx_is_written_without_a_gpu_and_not_overwritten(options, tmp_path):
    assert command("build-engines", *options, "--onnx", tmp_path).returncode == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["tiny-segmenter-fp16.onnx", "tiny-segmenter-fp32.onnx"]
    onnx.checker.check_model(tmp_path / "tiny-segmenter-fp16.onnx")
    assert "add --overwrite" in command("build-engines", *options, "--onnx", tmp_path).stderr


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_the_shipped_models_agree_with_the_cpu_on_twenty_scans(tensorrt, precision):
    done = command("build-engines", f"--precision={precision}")
    print(done.stdout)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(f"{precision}: accepted") == 2
