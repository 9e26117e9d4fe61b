"""Counts words with an RDD shuffle, and ranks them with a SQL join.

Run it with: hearth submit examples/word_count.py
"""

from operator import add

from pyspark.sql import SparkSession

TEXT = """
a cluster manager gives each job its cores and its memory
a job that waits is told why it waits
a job that runs outlives each master and each worker
"""


def main() -> None:
    spark = SparkSession.builder.appName("word count").getOrCreate()
    lines = spark.sparkContext.parallelize(TEXT.splitlines() * 1000, 4)
    counts = lines.flatMap(str.split).map(lambda word: (word, 1)).reduceByKey(add)
    spark.createDataFrame(counts, "word string, uses long").createOrReplaceTempView("counts")
    top = spark.sql("""
        SELECT word, uses FROM counts
        LEFT ANTI JOIN VALUES ('a'), ('and'), ('its'), ('that') AS common(word) USING (word)
        ORDER BY uses DESC, word LIMIT 3
    """)
    for row in top.collect():
        print(f"{row.word}: {row.uses}")
    spark.stop()


if __name__ == "__main__":
    main()
