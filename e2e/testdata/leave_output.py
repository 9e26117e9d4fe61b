"""Uses each kind of submitted file, and writes output beside them in the driver and in one task."""
import os
import zipfile

from pyspark.sql import SparkSession


def write_output(_):
    import helper
    import packaged

    with zipfile.ZipFile("result.zip", "w") as archive:
        archive.writestr("value", helper.VALUE + packaged.VALUE)
    for path, mode in [("model.jar", "w"), ("env/lib/added.txt", "w"), ("modified.csv", "a")]:
        with open(path, mode) as file:
            file.write("output")
    return os.path.getsize("data/table.txt")


spark = SparkSession.builder.getOrCreate()
spark.range(10).coalesce(1).write.parquet("events.parquet")
spark.range(10).coalesce(1).write.saveAsTable("totals")
print(write_output(None), spark.sparkContext.parallelize([0], 1).map(write_output).sum())
