"""A trained model as a folder: Parquet tables and a versioned manifest."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import DTypeLike, NDArray

from streamppm.errors import StateError, damaged, local_path
from streamppm.storage.folders import (
    check_manifest,
    commit,
    draft_folder,
    open_table,
    publish,
    write_table,
)
from streamppm.training.factors import Factors, FactorSide
from streamppm.training.matrix import mapped_array
from streamppm.training.migration import migrated_manifest, recovered_popularity
from streamppm.training.trained import Ids, Trained
from streamppm_connectors.errors import first_line

FORMAT = 3
_BATCH_NUMBERS = 1 << 20
_KIND = "streamppm model"
# Not manifest.json, by which `estimate` and `update` know a state.
_MANIFEST = "model.json"


@contextmanager
def _draft_for(folder: Path) -> Iterator[Path]:
    local_path(folder, "A model's folder")
    try:
        if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
            raise StateError(f"{folder} already exists. Save the model to a new or empty folder.")
        with draft_folder(folder) as draft:
            yield draft
    except OSError as error:
        raise StateError(
            f"Cannot write the model to {folder}: {error.strerror or error}. Choose another folder."
        ) from error


def check_destination(folder: Path) -> None:
    """Refuse, before any training is spent, a place that `write_model` could not use."""
    with _draft_for(folder):
        pass


def write_model(trained: Trained, folder: Path) -> None:
    """The folder appears whole or not at all."""
    with _draft_for(folder) as draft:
        _write_files(trained, draft)
        publish(draft, folder)


def read_model(folder: Path) -> Trained:
    local_path(folder, "A model's folder")
    if not (folder / _MANIFEST).is_file():
        raise StateError(
            f"{folder} is not a saved model: it has no {_MANIFEST}. "
            "Give a folder written by `streamppm fit --out`."
        )
    try:
        manifest = json.loads((folder / _MANIFEST).read_text(encoding="utf-8"))
        if manifest["kind"] != _KIND or manifest["format"] > FORMAT:
            raise StateError(
                f"{folder} holds a model of format {manifest['format']}, and this version reads "
                f"up to format {FORMAT}. Upgrade streamppm."
            )
        if manifest["format"] == 1:
            trained = _read_files(migrated_manifest(folder / _MANIFEST, manifest), folder)
            return replace(trained, popularity=recovered_popularity(trained))
        check_manifest(folder / _MANIFEST, manifest)
        popularity = _opened("popularity", manifest, folder).read()
        now = popularity["now"].to_numpy() if "now" in popularity.column_names else None
        trained = _read_files(manifest, folder)
        return replace(trained, popularity=popularity["users"].to_numpy(), popular_now=now)
    except (OSError, ValueError, KeyError, TypeError, AttributeError, pa.ArrowException) as error:
        raise damaged(str(folder), first_line(error)) from error


def _write_files(trained: Trained, folder: Path) -> None:
    tables = {}

    def write(name: str, **columns: Any) -> None:
        table = pa.table({name: each for name, each in columns.items() if each is not None})
        tables[name] = write_table(folder / f"{name}.parquet", table)

    factors, users, items = trained.factors, trained.users, trained.items
    user_factors, item_factors = _to_lists(factors.users.vectors), _to_lists(factors.items.vectors)
    write(
        "users",
        id=users.ids,
        key=users.keys,
        factors=user_factors,
        seen=np.diff(trained.seen_starts),
    )
    write("items", id=items.ids, key=items.keys, factors=item_factors)
    write("popularity", users=trained.popularity, now=trained.popular_now)
    write("seen", item=trained.seen_items, own_score=trained.own_scores)
    write(
        "priors",
        user_mean=_to_lists(factors.users.prior_mean),
        user_covariance=_to_lists(factors.users.prior_covariance),
        item_mean=_to_lists(factors.items.prior_mean),
        item_covariance=_to_lists(factors.items.prior_covariance),
    )
    manifest = {
        "kind": _KIND,
        "format": FORMAT,
        "draws": len(factors.users.prior_mean),
        "offset": factors.offset,
        "noise_variance": factors.noise_variance,
        "bounds": trained.bounds,
        "bytes_as_text": users.may_be_text,
        "fit": trained.description,
        "tables": tables,
    }
    commit(folder / _MANIFEST, manifest, indent=2)


def _opened(name: str, manifest: dict[str, Any], folder: Path) -> pq.ParquetFile:
    return open_table(folder / f"{name}.parquet", manifest["tables"][name]["sha256"])


def _read_files(manifest: dict[str, Any], folder: Path) -> Trained:
    """All but the popularity."""
    opened = partial(_opened, manifest=manifest, folder=folder)
    description, draws = manifest["fit"], manifest["draws"]
    files, priors = {name: opened(f"{name}s") for name in ("user", "item")}, opened("priors").read()
    users, items = files["user"].read(["id", "key", "seen"]), files["item"].read(["id", "key"])
    k, log = priors["user_mean"].type.list_size, description["log"]  # with any effects

    def side(name: str) -> FactorSide:
        return FactorSide(
            _read_factors(files[name]).reshape(log[f"{name}s"], draws, k),
            _from_lists(priors[f"{name}_mean"], draws, k),
            _from_lists(priors[f"{name}_covariance"], draws, k, k),
        )

    seen_starts = np.concatenate([[0], np.cumsum(users["seen"].to_numpy())])
    seen, cells = opened("seen"), int(seen_starts[-1])
    has_scores = "own_score" in seen.schema_arrow.names
    return Trained(
        description,
        Factors(side("user"), side("item"), manifest["offset"], manifest["noise_variance"]),
        tuple(manifest["bounds"]) if manifest["bounds"] else None,
        Ids(users["key"].to_numpy(), users["id"].combine_chunks(), manifest["bytes_as_text"]),
        Ids(items["key"].to_numpy(), items["id"].combine_chunks(), manifest["bytes_as_text"]),
        seen_starts,
        _read_seen(seen, "item", cells, np.int32),
        popularity=np.empty(0, np.int64),
        own_scores=_read_seen(seen, "own_score", cells, np.float32) if has_scores else None,
    )


def _read_factors(file: pq.ParquetFile) -> NDArray[Any]:
    """In batches, since decoding the column whole takes four times its size."""
    kind = file.schema_arrow.field("factors").type
    factors = np.empty(file.metadata.num_rows * kind.list_size, kind.value_type.to_pandas_dtype())
    batches = file.iter_batches(_BATCH_NUMBERS // kind.list_size + 1, columns=["factors"])
    return _filled(factors, (batch["factors"].flatten() for batch in batches))


def _read_seen(file: pq.ParquetFile, column: str, size: int, kind: DTypeLike) -> NDArray[Any]:
    if file.metadata.num_rows != size:
        raise ValueError("seen.parquet does not match users.parquet")
    batches = file.iter_batches(columns=[column])
    return _filled(mapped_array(size, kind), (batch[column] for batch in batches))


def _filled(array: NDArray[Any], pieces: Iterable[pa.Array]) -> NDArray[Any]:
    filled = 0
    for piece in pieces:
        array[filled : filled + len(piece)] = piece.to_numpy()
        filled += len(piece)
    if filled != len(array):
        raise ValueError("a table lacks some of its numbers")
    return array


def _to_lists(array: NDArray[Any]) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(array.ravel(), array[0].size)


def _from_lists(column: pa.ChunkedArray, *shape: int) -> NDArray[Any]:
    return np.asarray(column.combine_chunks().flatten()).reshape(shape)
