"""Sums the numbers up to 10,000 on the Spark Connect server at a URL."""

import sys

from pyspark.sql import SparkSession

spark = SparkSession.builder.remote(sys.argv[1]).create()
print("RESULT", spark.range(10_001).repartition(2).selectExpr("sum(id)").collect()[0][0])
