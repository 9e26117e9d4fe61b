"""The SQL job of Jobs.java."""

from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
rows = spark.sql("""
    SELECT sum(total) FROM (
        SELECT a.id % 600, sum(b.id) AS total FROM range(10001) a JOIN range(20000) b ON a.id = b.id GROUP BY 1)
""").collect()
print("RESULT", rows[0][0])
spark.stop()
