import inspect

import beartype
import jax
import jaxtyping
import pytest
from hypothesis import HealthCheck, settings

import lqac_data
import lqac_jax
from lqac_jax import kernels

jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def _check_shapes(package):
    """What jaxtyping's import hook would do; in 0.3.11 it fails on Python 3.15."""
    for _, module in inspect.getmembers(package, inspect.ismodule):
        for name, function in inspect.getmembers(module, inspect.isfunction):
            if function.__module__ == module.__name__ and not name.startswith("_"):
                checked = jaxtyping.jaxtyped(function, typechecker=beartype.beartype)
                for owner in (module, package) if name in package.__all__ else (module,):
                    setattr(owner, name, checked)


_check_shapes(kernels)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory, worker_id):
    """Tests and their child processes share compiled code, but not the user's cache."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "cache"
    (folder / "lqac-jax").mkdir(parents=True, exist_ok=True)
    jax.config.update("jax_compilation_cache_dir", str(folder / "lqac-jax"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    # Most of the time would go on optimising code that runs for an instant.
    jax.config.update("jax_disable_most_optimizations", True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder))
        patch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
        yield


@pytest.fixture(scope="session")
def one_device():
    return jax.sharding.Mesh(jax.devices()[:1], ("data",))


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    config = lqac_data.Preparation(train_queries=500, eval_queries=30)
    return lqac_data.prepare(lqac_data.WORLD, tmp_path_factory.mktemp("world"), config=config)


@pytest.fixture(scope="session")
def lqac_run(world, one_device, tmp_path_factory):
    return lqac_jax.train(
        world,
        tmp_path_factory.mktemp("lqac"),
        model=lqac_jax.Lqac(dim=32, batch_size=512, learning_rate=0.02),
        schedule=lqac_jax.Schedule(max_steps=400, validate_every=200),
        devices=one_device,
    )


@pytest.fixture(scope="session")
def default_run(world, one_device, tmp_path_factory):
    return lqac_jax.train(
        world,
        tmp_path_factory.mktemp("default"),
        model=lqac_jax.Propagation(dim=32, batch_size=256, negatives=128, epochs=10),
        devices=one_device,
    )


@pytest.fixture
def write(tmp_path):
    def to_file(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return to_file
