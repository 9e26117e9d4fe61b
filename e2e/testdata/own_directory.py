import sys
from pathlib import Path

from pyspark.sql import SparkSession

with SparkSession.builder.getOrCreate() as spark:
    lines = spark.read.text("note.txt")
    lines.write.text("written")
    by_sql = [row.value for row in spark.read.text("written").collect()]
    by_rdd = spark.sparkContext.textFile("note.txt").collect()
    by_task = spark.sparkContext.parallelize([0], 1).map(lambda _: Path("note.txt").read_text()).collect()
print(Path("note.txt").read_text(), by_sql, by_rdd, by_task)
sys.exit(7)
