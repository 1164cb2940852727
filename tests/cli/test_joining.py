"""Labels from another file, joined to a log by id."""

import json
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from oeuvre_fast.encoding import _sample
from oeuvre_fast.io import _labels, _source
from oeuvre_fast.io._options import PredictionOptions
from oeuvre_fast.io._reader import PredictionReader

ROWS = 1200
JOIN = "score log.csv --labels labels.csv --id id --json"


@pytest.fixture(autouse=True)
def in_small_pieces(monkeypatch):
    monkeypatch.setattr(_source, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(_sample, "_SAMPLE_ROWS", 200)


def save(frame, name):
    if name.endswith("csv"):
        frame.to_csv(name, index=False)
    elif name.endswith("jsonl"):
        Path(name).write_text("".join(f"{json.dumps(row)}\n" for row in frame.to_dict("records")))
    else:
        frame.to_parquet(name, index=False)


def tables(ids=None, classes=(0, 1)):
    """The log, and shuffled labels for most of its rows after the first 400, with some for rows that it lacks."""
    rng = np.random.default_rng(0)
    p = rng.random(ROWS).round(6)
    every = pd.DataFrame({"id": [f"r{k}" for k in range(ROWS)] if ids is None else ids, "probability": p})
    every["label"] = np.array(classes)[1 * (rng.random(ROWS) < p)]
    log, labels = every[["id", "probability"]][:-50], every[["label", "id"]][400:].sample(frac=0.8, random_state=0)
    save(log, "log.csv")
    save(labels, "labels.csv")
    return log, labels


def reader(log="log.csv", labels="labels.csv", resume=None, **more):
    return PredictionReader(log, PredictionOptions(target="label", labels=labels, id="id", **more), resume=resume)


def rows_of(batches):
    return np.concatenate([np.column_stack([batch.y, *batch.predictions]) for batch in batches]).tolist()


def merged(log, labels, default=None):
    both = log.merge(labels, on="id", how="left")[["label", "probability"]]
    return both.dropna() if default is None else both.fillna(default)


@pytest.mark.parametrize("classes", [(0, 1), ("no", "yes"), (False, True), (0.25, 7.5)])
@pytest.mark.parametrize("flags", ["", "--shuffle"])
def test_the_result_is_that_of_the_log_that_pandas_joins(oeuvre, classes, flags):
    log, labels = tables(classes=classes)
    save(log.merge(labels, on="id"), "both.csv")
    outcome = oeuvre(f"{JOIN} {flags}")
    assert outcome.json["metrics"] == oeuvre(f"score both.csv --json {flags}").json["metrics"]
    assert (outcome.json["skipped"], outcome.json["warnings"]) == (0, []) and "from labels.csv, by id" in outcome.err


@pytest.mark.parametrize("forms", [("csv", "parquet"), ("parquet", "jsonl"), ("jsonl", "csv")])
@pytest.mark.parametrize(
    "spelt",
    [
        lambda k: k,
        lambda k: 10**15 + k,
        lambda k: 2**62 + k,
        lambda k: str(k // 3).zfill(4 + k % 3),
        lambda k: ["é", "É", "e"][k % 3] + str(k // 3),
        lambda k: str(uuid.UUID(int=k << 70)),
    ],
)
def test_ids_match_by_their_text_in_any_format(forms, spelt):
    log, labels = tables(list(map(spelt, range(ROWS))))
    names = [f"{what}.{form}" for what, form in zip(("log", "labels"), forms, strict=True)]
    for frame, name in zip((log, labels), names, strict=True):
        save(frame, name)
    expected = merged(log, labels)
    assert rows_of(found := reader(*names)) == expected.to_numpy().tolist()
    assert found.unlabelled == len(log) - len(expected)


def test_a_column_of_uuids_matches_their_text():
    log, labels = tables([str(uuid.UUID(int=(k + 1) << 70)) for k in range(ROWS)])
    ids = pa.array([uuid.UUID(one).bytes for one in labels.id], pa.uuid())
    pq.write_table(pa.table({"id": ids, "label": labels.label.to_numpy()}), "labels.parquet")
    assert rows_of(reader(labels="labels.parquet")) == merged(log, labels).to_numpy().tolist()


def test_ids_that_share_a_hash_stay_apart(monkeypatch):
    log, labels = tables()
    monkeypatch.setattr(_labels, "id_codes", lambda ids: np.array([float(one[-2:].strip("r")) for one in ids.tolist()]))
    assert rows_of(reader()) == merged(log, labels).to_numpy().tolist()


def test_a_pipe(launch, oeuvre):
    tables()
    out, _ = launch(JOIN.replace("log.csv", "-")).communicate(Path("log.csv").read_text())
    assert json.loads(out) == oeuvre(JOIN).json


@pytest.mark.parametrize("default", [None, 0])
def test_an_empty_label_is_no_label(default):
    log, labels = tables()
    labels["label"] = labels.label.mask(np.arange(len(labels)) % 3 == 0)
    save(labels, "labels.csv")
    found = reader(unlabelled=None if default is None else "0")
    assert rows_of(found) == merged(log, labels, default).to_numpy().tolist()
    assert (found.unlabelled, found.warnings) == (len(log) - len(merged(log, labels)), [])


@pytest.mark.parametrize(
    ("classes", "columns", "declared"),
    [
        ((0, 1), ["id", "label"], []),
        (("not fraud", "fraud"), ["id", "label"], []),
        ((0, 1), ["id"], []),
        (("No", "Yes"), ["id"], []),
        (("ok", "bad"), ["id"], ["ok", "bad"]),
    ],
)
def test_a_file_of_the_positives_alone(classes, columns, declared):
    log, labels = tables(classes=classes)
    save(positives := labels[labels.label == classes[1]][columns], "labels.csv")
    found = reader(unlabelled=str(classes[0]), classes=declared)
    assert rows_of(found) == np.column_stack([log.id.isin(positives.id), log.probability]).tolist()
    assert not found.warnings


def test_a_list_of_positives_may_have_other_columns_if_the_ids_are_named_as_the_label(oeuvre):
    _, labels = tables()
    expected = oeuvre(words := f"{JOIN} --unlabelled 0").json["metrics"]
    save(labels[labels.label == 1][["id"]].assign(clicked_at="2024-03-01"), "labels.csv")
    assert "give --label id" in oeuvre(words).err
    assert oeuvre(f"{words} --label id").json["metrics"] == expected


def test_predicted_labels_and_columns_for_each_class(oeuvre):
    log, labels = tables(classes=("cat", "dog"))
    log = log.assign(cat=0.9 - 0.9 * log.probability, dog=0.9 * log.probability, eel=0.1).drop(columns="probability")
    log["said"] = np.where(np.arange(len(log)) > 1100, "fox", np.where(log.dog > 0.45, "dog", "cat"))
    save(log, "log.csv")
    save(log.merge(labels, on="id"), "both.csv")
    for flags, third in ("", "eel"), ("--prediction said", "fox"):
        result = oeuvre(f"{JOIN} {flags}").json
        assert result["classes"] == ["cat", "dog", third]
        assert result["metrics"] == oeuvre(f"score both.csv --json {flags}").json["metrics"]


def test_a_repeated_id_among_the_labels_is_always_an_error(oeuvre):
    _, labels = tables()
    save(pd.concat([labels, labels[7:9]]), "labels.csv")
    outcome = oeuvre(f"{JOIN} --skip-bad-rows")
    cause = f"the id {labels.id.iloc[7]!r} is repeated from labels.csv, line 9"
    assert outcome.code == 1 and f"labels.csv, line {len(labels) + 2}, column 'id': {cause}" in outcome.err


@pytest.mark.parametrize("gap", [1, 300])
def test_a_repeated_id_in_the_log_is_a_bad_row(oeuvre, gap):
    log, labels = tables()
    whole, row = oeuvre(JOIN).json, int(labels.index.min())
    save(pd.concat([log[: row + gap], log[row : row + 1], log[row + gap :]]), "log.csv")
    assert f"log.csv, line {row + gap + 2}, column 'id': the id 'r{row}' is repeated" in oeuvre(JOIN).err
    result = oeuvre(f"{JOIN} --skip-bad-rows").json
    assert (result["metrics"], result["skipped"]) == (whole["metrics"], 1)


def test_a_label_that_cannot_be_read_is_not_taken_for_none(oeuvre):
    log, labels = tables()
    labels = labels.sort_index().astype(str)
    labels.iloc[300, 0] = "oops"
    save(labels, "labels.csv")
    assert "labels.csv, line 302, column 'label': 'oops' is not a number" in oeuvre(JOIN).err
    result = oeuvre(f"{JOIN} --skip-bad-rows --unlabelled 0").json
    assert (result["rows"], result["skipped"]) == (len(log) - 1, 1)


@pytest.mark.parametrize("flags", ["", "--unlabelled 0", "--shuffle"])
def test_no_match_is_an_error(oeuvre, flags):
    _, labels = tables()
    save(labels.assign(id=labels.id.str.upper()), "labels.csv")
    outcome = oeuvre(f"{JOIN} {flags}")
    assert outcome.code == 1 and "no id in the log has a label" in outcome.err and "'r0'" in outcome.err


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_reader_resumes_after_any_batch(shuffle):
    log, labels = tables()
    save(pd.concat([log, log.loc[[labels.index.min()]]]), "log.csv")
    whole = rows_of(first := reader(skip_bad_rows=True, shuffle=shuffle))
    again = reader(skip_bad_rows=True, shuffle=shuffle)
    for _ in again:
        rest = reader(skip_bad_rows=True, shuffle=shuffle, resume=again.state())
        assert [row for batch in rest for row in rows_of([batch])] == whole[again.rows :]
        assert (rest.unlabelled, rest.skipped) == (first.unlabelled, 1)


def test_a_run_resumes_only_with_the_same_labels(oeuvre):
    log, labels = tables()
    whole = oeuvre(JOIN).json
    for rows in 700, len(log):
        save(log[:rows], "log.csv")
        outcome = oeuvre(f"{JOIN} --checkpoint run")
        save(labels[::-1], "labels.csv")
    assert "Resuming" in outcome.err and outcome.json == whole
    for changed in labels[1:], labels.assign(label=1 - labels.label):
        save(changed, "labels.csv")
        assert "the labels in labels.csv have changed" in oeuvre(f"{JOIN} --checkpoint run").err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"{JOIN} --trace labels.csv", "would overwrite an input"),
        (f"{JOIN} --label y", "labels.csv: there is no column 'y'"),
        (f"{JOIN} --unlabelled nope", "--unlabelled nope cannot be one of the labels"),
        ("score log.csv --labels labels.csv", "give both --labels and --id"),
        ("score log.csv --unlabelled 0", "give --labels and --id too"),
        ("score log.csv --labels labels.csv --id probability", "labels.csv: there is no column 'probability'"),
        ("score log.csv --labels ids.csv --id id", "give --unlabelled 0"),
        ("score log.csv --labels absent.csv --id id", "absent.csv: No such file"),
    ],
)
def test_mistakes(oeuvre, words, message):
    save(tables()[1][["id"]], "ids.csv")
    outcome = oeuvre(words)
    assert outcome.code and message in outcome.err
