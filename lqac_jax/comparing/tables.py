"""Pools the stored results over their seeds, and writes them as JSON and Markdown."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from lqac_jax import datasets, errors, sealed_files, storage
from lqac_jax.comparing import markdown, settings, store

MARKDOWN, JSON = "tables.md", "tables.json"

_SEAL = sealed_files.Seal(store.TABLES.command, 1)


def write_tables(out: storage.PathLike) -> dict[str, Any]:
    """Writes `tables.md` and `tables.json` from the results in a folder. No run is opened.

    Returns:
        By data set, what `tables.json` has under "data" (docs/paper.md).

    Raises:
        InputError: if there is no result, or those of a data set differ in a setting.
    """
    folder = store.Folder(storage.to_path(out))
    if not (results := folder.results()):
        raise errors.InputError(f"{out} holds no results; `{_SEAL.command}` with data makes them.")
    folder.check_agreement(results)
    summary = {name: _of_data(own) for name, own in _grouped(results, "data").items()}
    store.write(folder.path / JSON, store.TABLES, {"data": summary})
    sealed_files.write(folder.path / MARKDOWN, markdown.render(summary), _SEAL)
    # If another process has just finished, its fuller tables may have been written over.
    return summary if len(folder.results()) == len(results) else write_tables(out)


def _grouped(results: Sequence[store.Record], field: str) -> dict[str, list[store.Record]]:
    names = dict.fromkeys(result[field] for result in results)
    return {name: [result for result in results if result[field] == name] for name in names}


def _of_data(results: Sequence[store.Record]) -> dict[str, Any]:
    groups = _grouped(sorted(results, key=lambda result: result["seed"] or 0), "name")
    names = [name for name in dict.fromkeys([*settings.NAMES, *groups]) if name in groups]
    shared = {key: results[0][key] for key in ("fingerprint", "comparison", "queries")}
    return shared | {"models": {name: _of_model(groups[name]) for name in names}}


def _of_model(seeds: Sequence[store.Record]) -> dict[str, Any]:
    return {
        **{key: seeds[0][key] for key in ("model", "settings", "paced", "unanswerable", "case")},
        "seeds": [own["seed"] for own in seeds if own["seed"] is not None],
        "devices": sorted({own["device"] for own in seeds}),
        **{
            key: _pooled([own[key] for own in seeds])
            for key in ("training", *datasets.TASKS, "specificity")
        },
    }


def _pooled(trees: Sequence[Any]) -> Any:
    """Each number becomes its mean and its sample standard deviation, which one seed lacks."""
    if trees[0] is None:
        return None
    if isinstance(trees[0], Mapping):
        return {key: _pooled([tree[key] for tree in trees]) for key in trees[0]}
    return {"mean": statistics.fmean(trees), "std": statistics.stdev(trees) if trees[1:] else None}
