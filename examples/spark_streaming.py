"""Keep a model for each site in Spark Structured Streaming, in Spark's own state store.

It learns the files in EVENTS that it has not seen, adds each site's loss to RESULTS, and stops. Run it again to go on.
With IDLE_SECONDS, it forgets a site that has had no rows for that long.

python examples/spark_streaming.py EVENTS RESULTS CHECKPOINT [IDLE_SECONDS]

It needs the spark extra and Java 17 or later. EVENTS is a folder of JSON Lines, with rows such as

    {"site": "north", "time": 1, "id": 1, "device": "phone", "price": 9.5, "clicked": true}

Spark commits the state with its place in the input, so no row is learnt twice. The numbers are the same from run to run
because each site's rows are sorted, are learnt one by one, and have their task and kinds of column given. The timeout
is part of the state, so start with new folders to change it.

Rows are sorted only within a micro-batch, where a site's must fit in memory. An event that the model refuses stops the
query, unless you catch `ValueError` round `learn_one`.

It is tested only in local mode. For a cluster, take the local settings and the trigger out of `main`, put the folders
on shared storage, and install this package and pandas on each worker. The package can also go as a zip by `--py-files`,
but a worker then compiles again whenever that zip has a new path.
"""

import functools
import io
import os
import sys

import pandas as pd
from pyspark.sql import SparkSession

import oeuvre_fast as of

EVENT = "site string, time long, id long, device string, price double, clicked boolean"
RESULT = "site string, steps long, loss double, lower double, upper double"


def learn(key, frames, state, idle_seconds=None):
    """Spark calls this for each site that has rows in a micro-batch, and then for each that has timed out."""
    if state.hasTimedOut:
        state.remove()  # Spark itself removes nothing
        return

    if state.exists:
        model = of.load(io.BytesIO(state.get[0]))
    else:
        model = of.OnlineModel(task="binary", categorical=["device"], numeric=["price"])

    # Spark gives a group's rows in any order, and in several frames. The id settles ties.
    events = pd.concat(frames).sort_values(["time", "id"])
    for x, y in zip(events[["device", "price"]].to_dict("records"), events["clicked"], strict=True):
        model.learn_one(x, y)

    of.save(model, saved := io.BytesIO())
    state.update((saved.getvalue(),))
    if idle_seconds is not None:
        state.setTimeoutDuration(round(1000 * float(idle_seconds)))  # each call clears the last timeout
    row = *key, model.steps, model.estimate, *model.interval()
    yield pd.DataFrame([row], columns=["site", "steps", "loss", "lower", "upper"])


def main(events, results, checkpoint, idle_seconds=None):
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    spark = (
        SparkSession.builder.master("local[2]")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .config("spark.sql.shuffle.partitions", 2)
        # Or, with a timeout, Spark would run empty micro-batches for ever, and the query would never end.
        .config("spark.sql.streaming.noDataMicroBatches.enabled", "false")
        .getOrCreate()
    )
    timeout = "NoTimeout" if idle_seconds is None else "ProcessingTimeTimeout"
    (
        spark.readStream.json(events, EVENT, mode="FAILFAST")
        .groupBy("site")
        .applyInPandasWithState(
            functools.partial(learn, idle_seconds=idle_seconds), RESULT, "model binary", "append", timeout
        )
        .writeStream.trigger(availableNow=True)
        .start(results, format="parquet", checkpointLocation=checkpoint)
        .awaitTermination()
    )
    spark.read.parquet(results).orderBy("site", "steps").show()
    spark.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
