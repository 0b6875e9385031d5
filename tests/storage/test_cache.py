"""The array cache: hits, misses, memory maps and unusable files."""

from unittest.mock import Mock

import numpy as np
import pytest

from camtrap_al.storage.cache import ArrayCache, FileCache, compute_cache_key

ARRAYS = {"names": np.array(["fox", "cerf élaphe"]), "inputs": np.arange(500, dtype=np.float16)}


@pytest.fixture
def cache(tmp_path):
    return ArrayCache(FileCache(tmp_path))


@pytest.mark.parametrize("mapped", [None, "inputs"])
def test_load_or_compute_computes_once_per_key(cache, tmp_path, mapped):
    compute = Mock(return_value=ARRAYS)
    for key in ("a", "a", "b", "b"):
        np.testing.assert_equal(cache.load_or_compute("kind", key, compute, mapped=mapped), ARRAYS)
    assert compute.call_count == 2
    assert {file.name.split("-")[1] for file in tmp_path.iterdir()} == {"b"}


def test_load_arrays_maps_only_the_named_array(cache):
    cache.save_arrays("kind", "a", ARRAYS, mapped="inputs")
    arrays = cache.load_arrays("kind", "a", mapped="inputs")
    assert isinstance(arrays["inputs"], np.memmap) and not isinstance(arrays["names"], np.memmap)


@pytest.mark.parametrize("pattern", ["*.npz", "*.npy"])
def test_load_arrays_misses_if_either_file_is_corrupt(cache, tmp_path, pattern):
    cache.save_arrays("kind", "a", ARRAYS, mapped="inputs")
    (file,) = tmp_path.glob(pattern)
    file.write_bytes(file.read_bytes()[:-9])
    assert cache.load_arrays("kind", "a", mapped="inputs") is None


def test_load_or_compute_does_not_cache_empty_result(cache):
    assert cache.load_or_compute("kind", "a", dict) == {}
    np.testing.assert_equal(cache.load_or_compute("kind", "a", lambda: ARRAYS), ARRAYS)


def test_load_or_compute_returns_result_if_directory_is_unwritable(tmp_path):
    (tmp_path / "cache").write_text("a file in place of the directory")
    cache = ArrayCache(FileCache(tmp_path / "cache"))
    np.testing.assert_equal(cache.load_or_compute("kind", "a", lambda: ARRAYS), ARRAYS)


def test_cache_key_depends_on_every_element_of_large_array():
    ids = np.arange(10_000)
    changed = np.where(ids == 5000, -1, ids)
    assert compute_cache_key("v1", ids) == compute_cache_key("v1", ids.copy())
    assert compute_cache_key("v1", ids) != compute_cache_key("v1", changed)
    assert compute_cache_key("v1", ids) != compute_cache_key("v2", ids)
